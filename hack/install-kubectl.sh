#!/usr/bin/env bash
# Prints the path of kubectl, with which the tests run the manual's commands. It
# comes from conda-forge, or else from PATH: go install cannot build it.
source "$(dirname "$0")/lib.sh"

version=1.34.3
dir=$TOOLS/kubectl-$version

if installed "$dir" kubectl || { from_conda "$dir" "kubernetes-client=$version" && link "$dir/bin" kubectl; }; then
	echo "$TOOLS/bin/kubectl"
else
	command -v kubectl || fail "The tests of the manual need kubectl: put it on PATH, set KUBECTL to its path, or install micromamba."
fi
