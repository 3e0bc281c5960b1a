apiVersion: v2
name: routepace
description: A Kubernetes route controller for Compute Engine that keeps to a budget of API calls
type: application
version: 0.2.0
home: https://github.com/routepace/routepace
