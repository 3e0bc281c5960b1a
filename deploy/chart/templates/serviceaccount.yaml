{{- $account := .Values.serviceAccount | default dict }}
{{- if not (dig "create" true $account) }}
{{- $_ := required "serviceAccount.name is required when serviceAccount.create is false" $account.name }}
{{- else if include "routepace.hasServiceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "routepace.serviceAccountName" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "routepace.labels" . | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
