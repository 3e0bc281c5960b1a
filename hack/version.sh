#!/usr/bin/env bash
# Prints the version to build as: VERSION if it is set, or else what git says.
source "$(dirname "$0")/lib.sh"

cd "$ROOT"
commit=$(git rev-parse HEAD 2>/dev/null) || commit=unknown
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-dev+${commit:0:12}")}

# component-base panics on start if it cannot parse the version.
number='(0|[1-9][0-9]*)'
semver="^v$number\\.$number\\.$number(-[0-9A-Za-z.-]+)?(\\+[0-9A-Za-z.-]+)?\$"
[[ $version =~ $semver ]] || fail "The version must look like v1.2.3, not '$version'."
echo "$version"
