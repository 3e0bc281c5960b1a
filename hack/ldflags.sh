#!/usr/bin/env bash
# Prints the linker flags that stamp a binary with its version.
source "$(dirname "$0")/lib.sh"

cd "$ROOT"
commit=$(git rev-parse HEAD 2>/dev/null) || commit=unknown
state=clean
[[ -z $(git status --porcelain 2>/dev/null) ]] || state=dirty
# The commit's date, so that one commit always builds the same binary.
date=$(TZ=UTC git log -1 --date=format-local:%Y-%m-%dT%H:%M:%SZ --format=%cd 2>/dev/null) || date=1970-01-01T00:00:00Z
version=$(hack/version.sh)
IFS=. read -r major minor _ <<<"${version#v}"

for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
	for setting in "gitVersion=$version" "gitMajor=$major" "gitMinor=$minor" \
		"gitCommit=$commit" "gitTreeState=$state" "buildDate=$date"; do
		printf -- '-X %s.%s ' "$package" "$setting"
	done
done
echo
