{{- if not .Values.rbacOnly }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "routepace.monitoringMetadata" (list . "") }}
spec:
  selector:
    matchLabels:
      {{- include "routepace.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: https
      scheme: https
      # The process signs its own certificate.
      tlsConfig:
        insecureSkipVerify: true
      authorization:
        credentials:
          name: {{ print .Release.Name "-metrics" | quote }}
          key: token
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "routepace.monitoringMetadata" (list . "") }}
spec:
  {{- /* The operator names a PodMonitor's job NAMESPACE/NAME. */}}
  {{- .Files.Get "files/alerts.yaml" | replace `job="routepace"` (printf `job="%s/%s"` .Release.Namespace .Release.Name) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "routepace.monitoringMetadata" (list . "-dashboard") }}
    {{- if not (hasKey (.Values.monitoring.labels | default dict) "grafana_dashboard") }}
    grafana_dashboard: "1"
    {{- end }}
data:
  routepace.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
