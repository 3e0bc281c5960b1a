{{/*
Refuses values with which the pod would not start, or would ignore one of them.
values.schema.json has the types; the rules that need a sentence are here.
*/}}
{{- define "routepace.validate" -}}
{{- $_ := required "image is required: build and push one with make push IMAGE=REGISTRY/routepace:TAG" .Values.image }}
{{- include "routepace.validateCluster" . }}
{{- include "routepace.validateGoogle" . }}
{{- if eq .Values.mode "hosted" }}
{{- $_ := required "hosted.kubeconfigSecret is required in hosted mode" .Values.hosted.kubeconfigSecret }}
{{- else if not (has (((.Values.updateStrategy).rollingUpdate).maxSurge | default 0 | toString) (list "0" "0%")) }}
{{- fail "updateStrategy.rollingUpdate.maxSurge must be 0 in control-plane mode: the new pod needs the old one's port" }}
{{- end }}
{{- range $name, $_ := include "routepace.labels" . | fromYaml }}
{{- if hasKey ($.Values.podLabels | default dict) $name }}
{{- fail (printf "podLabels cannot set %s: the workload selects its pods by it" $name) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "routepace.validateCluster" -}}
{{- $name := required "clusterName is required: use the stock cloud-controller-manager's --cluster-name" .Values.clusterName }}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" (trunc 26 $name)) }}
{{- fail (printf "clusterName %q cannot start a route's name: it must begin with a lower-case letter, and its first 26 characters may only be lower-case letters, digits and dashes. Use the stock cloud-controller-manager's --cluster-name" $name) }}
{{- end }}

{{- $octet := "0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])" }}
{{- $families := list }}
{{- range required "clusterCIDR is required: use the stock cloud-controller-manager's --cluster-cidr" .Values.clusterCIDR | splitList "," }}
{{- if regexMatch (printf `^(%s\.){3}%s/0*(3[0-2]|[12]?[0-9])$` $octet $octet) . }}
{{- $families = append $families "IPv4" }}
{{- else if and (regexMatch `^[^/]*:[^/]*/0*(12[0-8]|1[01][0-9]|[0-9]?[0-9])$` .) (regexMatch `::|(:.*){6}` .) (not (regexMatch `:::|::.*::|[1-9a-fA-F][0-9a-fA-F]{4}` .)) }}
{{- $families = append $families "IPv6" }}
{{- else }}
{{- fail (printf "clusterCIDR: %q is not a CIDR" .) }}
{{- end }}
{{- end }}
{{- if ne (len $families) (len (uniq $families)) }}
{{- fail (printf "clusterCIDR must be one CIDR, or one of each IP family, not %q" .Values.clusterCIDR) }}
{{- end }}
{{- end }}

{{- define "routepace.validateGoogle" -}}
{{- $gce := .Values.gce }}
{{- $identity := $gce.workloadIdentity | default dict }}
{{- if and $identity.provider $gce.credentialsSecret }}
{{- fail "set gce.workloadIdentity.provider or gce.credentialsSecret, not both" }}
{{- else if and $identity.serviceAccount (not $identity.provider) }}
{{- fail "gce.workloadIdentity.serviceAccount needs gce.workloadIdentity.provider" }}
{{- end }}

{{- $own := include "routepace.ownConfig" . | splitList " " | compact }}
{{- if gt (len $own) 1 }}
{{- fail (printf "gce.conf can come from one place only, but these are set: %s" (join ", " $own)) }}
{{- end }}
{{- range $value, $key := dict "project" "project-id" "network" "network-name" "networkProject" "network-project-id" }}
{{- if and $own (get $gce $value) }}
{{- fail (printf "gce.%s has no effect beside %s: put %s in that gce.conf instead" $value (first $own) $key) }}
{{- end }}
{{- end }}

{{- /* Without its zero bytes, UTF-16 can be searched like any other text. */}}
{{- $text := $gce.config | default "" | replace "\x00" "" }}
{{- if and $text (include "routepace.hasCredentials" .) (not (regexMatch `(?im)^[^;#\n]*token-url\s*=\s*"?nil\b` $text)) }}
{{- fail "gce.config must say token-url = nil, or the credentials that you set are not used" }}
{{- end }}
{{- if eq .Values.mode "hosted" }}
{{- range $value, $key := dict "project" "project-id" "network" "network-name" }}
{{- if not (or $own (get $gce $value)) }}
{{- fail (printf "gce.%s is required in hosted mode: the pod's VM is not one of the cluster's" $value) }}
{{- else if and $text (not (regexMatch (printf `(?im)^([^;#\n]*[^-a-z;#\n])?%s\s*=` $key) $text)) }}
{{- fail (printf "gce.config must set %s in hosted mode: the pod's VM is not one of the cluster's" $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
