#!/usr/bin/env bash
# Prints the linker flags that stamp a binary with its version: VERSION if it
# is set, or else what git says.
source "$(dirname "$0")/lib.sh"

cd "$ROOT"
commit=$(git rev-parse HEAD 2>/dev/null) || commit=unknown
state=clean
[[ -z $(git status --porcelain 2>/dev/null) ]] || state=dirty
# The commit's date, so that one commit always builds the same binary.
date=$(TZ=UTC git log -1 --date=format-local:%Y-%m-%dT%H:%M:%SZ --format=%cd 2>/dev/null) || date=1970-01-01T00:00:00Z
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-dev+${commit:0:12}")}

# component-base panics on start if it cannot parse the version.
number='(0|[1-9][0-9]*)'
semver="^v$number\\.$number\\.$number(-[0-9A-Za-z.-]+)?(\\+[0-9A-Za-z.-]+)?\$"
[[ $version =~ $semver ]] || fail "The version must look like v1.2.3, not '$version'."

for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
	for setting in "gitVersion=$version" "gitMajor=${BASH_REMATCH[1]}" "gitMinor=${BASH_REMATCH[2]}" \
		"gitCommit=$commit" "gitTreeState=$state" "buildDate=$date"; do
		printf -- '-X %s.%s ' "$package" "$setting"
	done
done
echo
