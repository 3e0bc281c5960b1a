#!/usr/bin/env bash
# Usage: fuzz.sh DURATION PACKAGE...
# Runs every fuzz target of the packages in turn: go test takes only one at a time.
source "$(dirname "$0")/lib.sh"

[[ $# -ge 2 ]] || fail "Usage: $0 DURATION PACKAGE..."
duration=$1
shift

cd "$ROOT"
# go test lists a package's targets, then "ok PACKAGE".
listing=$(go test -list '^Fuzz' "$@") || fail "$listing"
targets=$(awk '/^Fuzz/ { names[n++] = $1 } /^ok/ { for (i = 0; i < n; i++) print $2, names[i]; n = 0 }' <<<"$listing")
[[ -n $targets ]] || fail "No fuzz target in $*"

while read -r package target; do
	say "Fuzzing $target in $package"
	go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$duration" </dev/null
done <<<"$targets"
