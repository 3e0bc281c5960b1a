#!/usr/bin/env bash
# Usage: baselines.sh COMMIT
# Writes test/compat's baselines from a release, by running the guards on its tree.
source "$(dirname "$0")/lib.sh"

[[ $# -eq 1 ]] || fail "Usage: $0 COMMIT"
cd "$ROOT"
commit=$(git rev-parse --verify "$1^{commit}")

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive "$commit" | tar -x -C "$tree"

ROUTEPACE_BASELINES_FROM=$tree go test -count=1 -run '^TestReleased' ./test/compat ./test/e2e
echo "$commit" >test/compat/testdata/COMMIT
