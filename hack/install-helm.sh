#!/usr/bin/env bash
# Installs Helm into .tools and prints its path.
source "$(dirname "$0")/lib.sh"

install_tool helm kubernetes-helm=4.2.0 helm.sh/helm/v4/cmd/helm@v4.2.4
