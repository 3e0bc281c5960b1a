{{/* What tells the pod where the cluster is on Google Cloud, and who it is there. */}}

{{/* Not empty if the pod gets a credentials file, and not its VM's token. */}}
{{- define "routepace.hasCredentials" -}}
{{- if or .Values.gce.credentialsSecret (.Values.gce.workloadIdentity).provider }}true{{ end }}
{{- end }}

{{/* The values that name a gce.conf of the user's, with spaces between. */}}
{{- define "routepace.ownConfig" -}}
{{- if .Values.gce.config }}gce.config {{ end }}
{{- range $source := list "configMap" "secret" "hostPath" }}
{{- if dig "existingConfig" $source "" $.Values.gce }}gce.existingConfig.{{ $source }} {{ end }}
{{- end }}
{{- end }}

{{- define "routepace.cloudConfig" -}}
{{- $gce := .Values.gce -}}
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
{{- if include "routepace.hasCredentials" . }}
token-url = nil
{{- end }}
{{- end }}

{{/* A credential configuration that trades the pod's projected token for Google's. */}}
{{- define "routepace.federation" -}}
{{- $identity := .Values.gce.workloadIdentity -}}
{{- $file := dict
  "type" "external_account"
  "audience" (print "//iam.googleapis.com/" $identity.provider)
  "subject_token_type" "urn:ietf:params:oauth:token-type:jwt"
  "token_url" "https://sts.googleapis.com/v1/token"
  "credential_source" (dict "file" "/etc/routepace/credentials/token")
-}}
{{- with $identity.serviceAccount }}
{{- $_ := set $file "service_account_impersonation_url" (printf "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/%s:generateAccessToken" .) }}
{{- end }}
{{- toPrettyJson $file }}
{{- end }}

{{/* The source of the volume that holds gce.conf. */}}
{{- define "routepace.configVolume" -}}
{{- $existing := .Values.gce.existingConfig | default dict -}}
{{- $items := list (dict "key" ($existing.key | default "gce.conf") "path" "gce.conf") -}}
{{- if $existing.hostPath -}}
hostPath: {path: {{ quote $existing.hostPath }}, type: File}
{{- else if $existing.configMap -}}
configMap: {name: {{ quote $existing.configMap }}, items: {{ toJson $items }}}
{{- else if $existing.secret -}}
secret: {secretName: {{ quote $existing.secret }}, items: {{ toJson $items }}}
{{- else if .Values.gce.config -}}
secret: {secretName: {{ print .Release.Name "-config" | quote }}}
{{- else -}}
configMap:
  name: {{ quote .Release.Name }}
{{- end }}
{{- end }}

{{/* The source of the volume that holds the credentials file. */}}
{{- define "routepace.credentialsVolume" -}}
{{- with (.Values.gce.workloadIdentity).provider -}}
projected:
  sources:
    - configMap:
        name: {{ print $.Release.Name "-federation" | quote }}
    # The audience is the one that a provider allows by default.
    - serviceAccountToken:
        path: token
        audience: https://iam.googleapis.com/{{ . }}
        expirationSeconds: 3600
{{- else -}}
secret:
  secretName: {{ quote .Values.gce.credentialsSecret }}
{{- end }}
{{- end }}

{{- define "routepace.credentialsKey" -}}
{{ and .Values.gce.credentialsSecret .Values.gce.credentialsKey | default "key.json" }}
{{- end }}
