{{- define "routepace.labels" -}}
app.kubernetes.io/name: routepace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ namespace suffix). The namespace is empty for a cluster-wide object. */}}
{{- define "routepace.metadata" -}}
{{- $ := index . 0 -}}
metadata:
  name: {{ print $.Release.Name (index . 2) | quote }}
  {{- with index . 1 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "routepace.labels" $ | nindent 4 }}
{{- end }}

{{/* Takes (list $ suffix). */}}
{{- define "routepace.monitoringMetadata" -}}
{{- $ := index . 0 -}}
{{ include "routepace.metadata" (list $ $.Release.Namespace (index . 1)) }}
    {{- with $.Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/*
Binds the role of a name to the service account of that name. Takes
(list $ namespace suffix), as routepace.metadata does.
*/}}
{{- define "routepace.binding" -}}
{{- $ := index . 0 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 1)) -}}
{{- $name := print $.Release.Name (index . 2) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "routepace.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}

{{/*
The binary's default budgets, times projectShare. Whole numbers are rounded down,
but a burst must pay for one call. mulf works in decimal, so 0.29 of 200 is 58.
*/}}
{{- define "routepace.budgetArgs" -}}
{{- $share := float64 .Values.projectShare -}}
- --route-read-qps={{ mulf 4 $share }}
- --route-read-burst={{ mulf 20 $share | floor | max 2 }}
- --route-write-qps={{ mulf 12 $share }}
- --route-write-burst={{ mulf 30 $share | floor | max 1 }}
- --route-poll-qps={{ mulf 8 $share }}
- --route-poll-burst={{ mulf 10 $share | floor | max 2 }}
- --route-max-in-flight={{ mulf 200 $share | floor | max 1 }}
- --route-quota-share={{ mulf 0.5 $share }}
{{- end }}

{{- define "routepace.cloudConfig" -}}
{{- $gce := .Values.gce -}}
{{- if eq .Values.mode "hosted" -}}
{{- $_ := required "gce.project is required in hosted mode: the pod's VM is not one of the cluster's" $gce.project -}}
{{- $_ := required "gce.network is required in hosted mode: the pod's VM is not one of the cluster's" $gce.network -}}
{{- end -}}
[global]
{{- with $gce.project }}
project-id = {{ . }}
{{- end }}
{{- with $gce.networkProject }}
network-project-id = {{ . }}
{{- end }}
{{- with $gce.network }}
network-name = {{ . }}
{{- end }}
{{- if $gce.credentialsSecret }}
token-url = nil
{{- end }}
{{- end }}
