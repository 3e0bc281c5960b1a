{{- if or .Values.rbacOnly (eq .Values.mode "control-plane") }}
{{- $account := include "routepace.serviceAccountName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "routepace.metadata" (list . "" "") }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- if not .Values.useServiceAccountCredentials }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
{{ include "routepace.binding" (list . "" "" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "routepace.metadata" (list . "kube-system" "") }}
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
  {{- if .Values.useServiceAccountCredentials }}
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [route-controller]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [route-controller]
    verbs: [create]
  {{- end }}
---
{{ include "routepace.binding" (list . "kube-system" "" $account) }}
{{- if not .Values.useServiceAccountCredentials }}
---
# Events about Nodes go to the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "routepace.metadata" (list . "default" "") }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
{{ include "routepace.binding" (list . "default" "" $account) }}
{{- end }}
{{- end }}
