# control-plane: a DaemonSet on the cluster's own control-plane Nodes.
# hosted: a Deployment in another cluster, beside the control plane that it serves.
mode: control-plane

# Required. No image is published: build one with deploy/Dockerfile.
image: ""
# Names of Secrets.
imagePullSecrets: []

# Required. Both must be the stock cloud-controller-manager's --cluster-name and
# --cluster-cidr (one CIDR, or one of each IP family with a comma between).
clusterName: ""
clusterCIDR: ""

# This cluster's part of the project's budget: above 0, at most 1. It scales every
# rate and burst, the slots and the quota share.
projectShare: 1

gce:
  # The VMs' project and network. Required in hosted mode; otherwise the default
  # is those of the VM that the pod runs on.
  project: ""
  network: ""
  # The host project of a Shared VPC.
  networkProject: ""
  # A Secret whose key.json holds Google credentials. The default is the VM's.
  credentialsSecret: ""

# control-plane mode only. The Service's address may not work until there are
# routes, so the pod goes to the API server directly.
apiServer:
  # The default is the Node's own address.
  host: ""
  port: 6443

hosted:
  # A Secret whose key "kubeconfig" reaches the served cluster. Required in hosted mode.
  kubeconfigSecret: ""
  replicas: 2

# Render only the service accounts and their roles. That is what the served
# cluster needs in hosted mode.
rbacOnly: false

# Write as kube-system/route-controller, with Kubernetes' built-in role.
useServiceAccountCredentials: false

# Probes and metrics. In control-plane mode this is a port of the host.
securePort: 10268

# More flags. They come last, so they override the chart's.
extraArgs: []

# Enough for 2000 Nodes (BenchmarkFootprint in test/e2e). There is no limit, because
# memory grows with the cluster and new Nodes wait while the controller is down.
resources:
  requests:
    cpu: 50m
    memory: 128Mi

# The default in control-plane mode is the Nodes that are labelled
# node-role.kubernetes.io/control-plane.
nodeSelector: {}

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  prometheusRule: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # Labels for all three.
  labels: {}
