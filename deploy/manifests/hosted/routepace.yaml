# Generated from deploy/chart by 'make manifests'. Edit kustomization.yaml instead.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "routepace"
  namespace: "routepace"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
spec:
  maxUnavailable: 1
  # Pods that cannot reach their cluster must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: routepace
      app.kubernetes.io/instance: "routepace"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "routepace"
  namespace: "routepace"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
data:
  gce.conf: |
    [global]
    project-id = my-project
    network-name = my-network
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "routepace"
  namespace: "routepace"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
spec:
  replicas: 2
  # A new pod that cannot list routes is never ready, and so replaces no old one.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: routepace
      app.kubernetes.io/instance: "routepace"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: routepace
        app.kubernetes.io/instance: "routepace"
      annotations:
        checksum/config: "de293b613257eaa5af6333a0efd93199170c437b8c49d8eb3ca71759a4e767af"
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/instance: routepace
            app.kubernetes.io/name: routepace
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: routepace
          image: "routepace"
          args:
            - --cloud-provider=gce
            - --cloud-config=/etc/routepace/config/gce.conf
            - "--cluster-name=kubernetes"
            - "--cluster-cidr=10.244.0.0/16"
            - --secure-port=10268
            - --use-service-account-credentials=false
            - --kubeconfig=/etc/routepace/cluster/kubeconfig
            - --authentication-kubeconfig=/etc/routepace/cluster/kubeconfig
            - --authorization-kubeconfig=/etc/routepace/cluster/kubeconfig
            - --route-read-qps=4
            - --route-read-burst=20
            - --route-write-qps=12
            - --route-write-burst=30
            - --route-poll-qps=8
            - --route-poll-burst=10
            - --route-max-in-flight=200
            - --route-quota-share=0.5
          ports:
            - name: https
              containerPort: 10268
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/routepace/config, readOnly: true}
            - {name: cluster, mountPath: /etc/routepace/cluster, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: "routepace"
        - name: cluster
          secret:
            secretName: "routepace-kubeconfig"
