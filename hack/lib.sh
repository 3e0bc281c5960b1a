# shellcheck shell=bash
# Shared by the scripts in this folder. They run on bash 3.2, which macOS ships.
#
# Each install script prints a path on stdout, and everything else on stderr.
# A tool lives in a folder named for its version and is linked into .tools/bin
# only when it is complete, so an interrupted install is simply run again.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Worktrees may share one .tools through a link, and must then agree on its path.
TOOLS=$(mkdir -p "$ROOT/.tools" && cd "$ROOT/.tools" && pwd -P)

say() { printf '%s\n' "$*" >&2; }

fail() {
	say "$@"
	exit 1
}

# installed DIR NAME... succeeds if .tools/bin has each NAME from under DIR.
installed() {
	local dir=$1 name
	shift
	for name; do
		[[ -x $TOOLS/bin/$name && $(readlink "$TOOLS/bin/$name") == "$dir"/* ]] || return 1
	done
}

# link FOLDER NAME... links each FOLDER/NAME into .tools/bin.
link() {
	local folder=$1 name
	shift
	mkdir -p "$TOOLS/bin"
	for name; do
		[[ -x $folder/$name ]] || return 1
		ln -sf "$folder/$name" "$TOOLS/bin/$name" || return 1
	done
}

# from_conda DIR PACKAGE=VERSION... installs into DIR/bin, if micromamba can.
from_conda() {
	local dir=$1
	shift
	command -v micromamba >/dev/null || return 1
	say "Installing $* from conda-forge"
	rm -rf "$dir"
	micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@" >&2
}

# from_go DIR PACKAGE@VERSION installs into DIR/bin.
from_go() {
	say "Building $2; this takes a few minutes"
	GOBIN=$1/bin go install -race=false "$2" >&2
}

# install_tool NAME CONDA_PACKAGE=VERSION GO_PACKAGE@VERSION
install_tool() {
	local name=$1 conda=$2 module=$3
	local conda_dir=$TOOLS/$name-${conda##*=} go_dir=$TOOLS/$name-go-${module##*@}
	if installed "$conda_dir" "$name" || installed "$go_dir" "$name"; then
		:
	elif from_conda "$conda_dir" "$conda"; then
		link "$conda_dir/bin" "$name"
	elif from_go "$go_dir" "$module"; then
		link "$go_dir/bin" "$name"
	else
		fail "Could not install $name: neither micromamba ($conda) nor 'go install $module' worked."
	fi
	echo "$TOOLS/bin/$name"
}
