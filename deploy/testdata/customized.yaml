# What most installs set.
imagePullPolicy: Always
priorityClassName: system-node-critical
podLabels: {team: net}
podAnnotations: {example.com/owner: network}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
updateStrategy:
  rollingUpdate: {maxUnavailable: 2}
extraEnv:
  - {name: SSL_CERT_DIR, value: /etc/proxy}
  - {name: KUBERNETES_SERVICE_PORT, value: "443"}
extraVolumes:
  - {name: proxy, configMap: {name: proxy-ca}}
extraVolumeMounts:
  - {name: proxy, mountPath: /etc/proxy, readOnly: true}
