# Generated from deploy/chart by 'make manifests'. Edit kustomization.yaml instead.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "routepace"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "routepace"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
data:
  gce.conf: |
    [global]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "routepace"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "routepace"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "routepace"
subjects:
  - kind: ServiceAccount
    name: "routepace"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "routepace"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
rules:
  # A create cannot be limited by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [routepace]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Events about Nodes go to the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "routepace"
  namespace: "default"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "routepace"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "routepace"
subjects:
  - kind: ServiceAccount
    name: "routepace"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "routepace"
  namespace: "default"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "routepace"
subjects:
  - kind: ServiceAccount
    name: "routepace"
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "routepace"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: routepace
    app.kubernetes.io/instance: "routepace"
spec:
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
        checksum/config: "0a06c0ee546bd0b01c34245bbd80f8fb7f5f6efab1b4b8a9c653c51de7ab180c"
    spec:
      serviceAccountName: "routepace"
      # An existing account may have this off.
      automountServiceAccountToken: true
      # Pod networking, and with it the cluster's DNS, depends on this pod.
      hostNetwork: true
      dnsPolicy: Default
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      priorityClassName: system-cluster-critical
      tolerations:
      - operator: Exists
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
            - --route-read-qps=4
            - --route-read-burst=20
            - --route-write-qps=12
            - --route-write-burst=30
            - --route-poll-qps=8
            - --route-poll-burst=10
            - --route-max-in-flight=200
            - --route-quota-share=0.5
          env:
            - name: KUBERNETES_SERVICE_HOST
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: KUBERNETES_SERVICE_PORT
              value: "6443"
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
      volumes:
        - name: config
          configMap:
            name: "routepace"
