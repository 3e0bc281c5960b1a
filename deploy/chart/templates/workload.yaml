{{- if not .Values.rbacOnly }}
apiVersion: v1
kind: ConfigMap
{{ include "routepace.metadata" (list . .Release.Namespace "") }}
data:
  gce.conf: |
    {{- include "routepace.cloudConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: {{ eq .Values.mode "hosted" | ternary "Deployment" "DaemonSet" }}
{{ include "routepace.metadata" (list . .Release.Namespace "") }}
spec:
  {{- if eq .Values.mode "hosted" }}
  replicas: {{ int .Values.hosted.replicas }}
  # A new pod that cannot list routes is never ready, and so replaces no old one.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- end }}
  selector:
    matchLabels:
      {{- include "routepace.labels" . | nindent 6 }}
  template:
    {{- include "routepace.pod" . | nindent 4 }}
{{- end }}
