{{- if not .Values.rbacOnly }}
{{- if .Values.gce.config }}
---
# A Secret, since gce.conf may hold a token-body.
apiVersion: v1
kind: Secret
{{ include "routepace.metadata" (list . .Release.Namespace "-config") }}
data:
  gce.conf: {{ b64enc .Values.gce.config | quote }}
{{- else if not (include "routepace.ownConfig" .) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "routepace.metadata" (list . .Release.Namespace "") }}
data:
  gce.conf: |
    {{- include "routepace.cloudConfig" . | nindent 4 }}
{{- end }}
{{- if (.Values.gce.workloadIdentity).provider }}
---
apiVersion: v1
kind: ConfigMap
{{ include "routepace.metadata" (list . .Release.Namespace "-federation") }}
data:
  key.json: |
    {{- include "routepace.federation" . | nindent 4 }}
{{- end }}
{{- end }}
