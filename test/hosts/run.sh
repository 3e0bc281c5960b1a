#!/usr/bin/env bash
# Usage: run.sh [aws|gcp|next]...
# Runs routepace inside real cloud-controller-managers, and compiles a host on the
# next k8s.io/cloud-provider. With no argument it does all three.
source "$(dirname "$0")/../../hack/lib.sh"

NEXT_VERSION=${NEXT_VERSION:-v0.38.0}
NEXT_TOOLCHAIN=${NEXT_TOOLCHAIN:-go1.27.3}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A host's go.mod falls behind whenever routepace's own changes, so the go command
# gets a copy that it may bring up to date.
host() {
	local assets
	assets=${KUBEBUILDER_ASSETS:-$("$ROOT/hack/install-control-plane.sh")}
	cd "$ROOT/test/hosts/$1"
	cp go.mod go.sum "$scratch"
	KUBEBUILDER_ASSETS=$assets go test -modfile="$scratch/go.mod" -mod=mod -count=1 -v .
}

next() {
	cd "$ROOT"
	cp go.mod go.sum "$scratch"
	export GOTOOLCHAIN=$NEXT_TOOLCHAIN
	go get -modfile="$scratch/go.mod" "k8s.io/cloud-provider@$NEXT_VERSION"
	# Nothing runs it, and to optimize it would take twice as long.
	go build -modfile="$scratch/go.mod" -mod=mod -gcflags='all=-N -l' -o /dev/null ./examples/custom-ccm
	say "Compiled against $(go list -modfile="$scratch/go.mod" -m k8s.io/cloud-provider) with $(go env GOVERSION)"
}

[[ $# -gt 0 ]] || set -- aws gcp next
for name; do
	case $name in
	aws | gcp) (host "$name") ;;
	next) (next) ;;
	*) fail "Usage: $0 [aws|gcp|next]... (there is no host \"$name\")" ;;
	esac
done
