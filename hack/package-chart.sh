#!/usr/bin/env bash
# Usage: package-chart.sh HELM FOLDER
# Packages the chart into FOLDER under the release's version, and prints the file's name.
source "$(dirname "$0")/lib.sh"

[[ $# -eq 2 ]] || fail "Usage: $0 HELM FOLDER"
version=$("$ROOT/hack/version.sh")

# Helm records each file's time and mode, which differ between checkouts.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$ROOT/deploy/chart" "$scratch"
cp "$ROOT/LICENSE" "$scratch/chart"
chmod -R u=rwX,go=rX "$scratch/chart"
TZ=UTC find "$scratch/chart" -exec touch -t 200001010000 {} +

"$1" package "$scratch/chart" --version "${version#v}" --app-version "$version" --destination "$2" >&2
echo "routepace-${version#v}.tgz"
