# gcloud iam roles create routepace --project=PROJECT --file=deploy/iam-role.yaml
#
# `routectl doctor`, and the same checks that the controller runs when it stalls,
# can tell more with compute.networks.get, compute.subnetworks.list and
# compute.projects.get. Routing needs none of them.
title: routepace
description: Manages the routes of a Kubernetes cluster's pod ranges.
stage: GA
includedPermissions:
  - compute.globalOperations.get
  - compute.globalOperations.list
  - compute.instances.list
  - compute.networks.updatePolicy
  - compute.routes.create
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
