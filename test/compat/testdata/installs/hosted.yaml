mode: hosted
image: registry.example.com/routepace:v1
clusterName: prod
clusterCIDR: 10.64.0.0/10
gce: {project: acme, network: main, credentialsSecret: google}
hosted: {kubeconfigSecret: served, replicas: 3}
nodeSelector: {pool: control-planes}
