mode: control-plane
image: registry.example.com/routepace:v1
imagePullSecrets: [registry]
# Only the first 26 characters start a route's name.
clusterName: a-name-that-is-rather-long.example.test
clusterCIDR: 10.64.0.0/10,fd00::/48
projectShare: 0.25
gce: {project: acme, network: main, networkProject: acme-net, credentialsSecret: google}
apiServer: {host: 127.0.0.1, port: 443}
useServiceAccountCredentials: true
securePort: 10269
extraArgs: [--route-dry-run, --v=2]
resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}
nodeSelector: {pool: masters}
monitoring: {podMonitor: true, prometheusRule: true, dashboard: true, labels: {team: net}}
