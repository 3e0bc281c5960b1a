#!/usr/bin/env bash
# Usage: compat.sh VERSION PACKAGE...
# Type-checks the packages against another google.golang.org/api, as a host
# cloud-controller-manager may, and leaves go.mod alone.
source "$(dirname "$0")/lib.sh"

[[ $# -ge 2 ]] || fail "Usage: $0 VERSION PACKAGE..."
version=$1
shift

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$ROOT"
cp go.mod go.sum "$scratch"

go get -modfile="$scratch/go.mod" "google.golang.org/api@$version"
go run -race=false ./hack/typecheck -modfile="$scratch/go.mod" -mod=mod "$@"
say "The code would compile against $(go list -modfile="$scratch/go.mod" -m google.golang.org/api)"
