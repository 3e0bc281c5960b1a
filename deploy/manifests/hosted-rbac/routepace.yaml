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
