#!/usr/bin/env bash
# Installs golangci-lint into .tools and prints its path.
source "$(dirname "$0")/lib.sh"

version=2.12.2
install_tool golangci-lint "golangci-lint=$version" "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
