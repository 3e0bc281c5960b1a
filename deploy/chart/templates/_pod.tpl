{{- define "routepace.pod" -}}
{{- $hosted := eq .Values.mode "hosted" -}}
{{- $credentials := include "routepace.hasCredentials" . -}}
metadata:
  labels:
    {{- include "routepace.labels" . | nindent 4 }}
    {{- with .Values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    checksum/config: {{ .Values.gce.config | default (include "routepace.cloudConfig" .) | sha256sum | quote }}
    {{- with omit (.Values.podAnnotations | default dict) "checksum/config" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- if include "routepace.hasServiceAccount" . }}
  serviceAccountName: {{ include "routepace.serviceAccountName" . | quote }}
  {{- end }}
  {{- if $hosted }}
  automountServiceAccountToken: false
  {{- else }}
  # An existing account may have this off.
  automountServiceAccountToken: true
  # Pod networking, and with it the cluster's DNS, depends on this pod.
  hostNetwork: true
  dnsPolicy: Default
  {{- end }}
  {{- with include "routepace.placement" . }}
  {{- nindent 2 . }}
  {{- end }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: routepace
      image: {{ quote .Values.image }}
      {{- with .Values.imagePullPolicy }}
      imagePullPolicy: {{ . }}
      {{- end }}
      args:
        {{- include "routepace.args" . | nindent 8 }}
      {{- with include "routepace.env" . }}
      env:
        {{- nindent 8 . }}
      {{- end }}
      ports:
        - name: https
          containerPort: {{ int .Values.securePort }}
      livenessProbe:
        httpGet: {scheme: HTTPS, port: https, path: /healthz}
        timeoutSeconds: 10
      readinessProbe:
        httpGet: {scheme: HTTPS, port: https, path: /readyz}
        periodSeconds: 5
        timeoutSeconds: 5
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: config, mountPath: /etc/routepace/config{{ if (.Values.gce.existingConfig).hostPath }}/gce.conf{{ end }}, readOnly: true}
        {{- if $hosted }}
        - {name: cluster, mountPath: /etc/routepace/cluster, readOnly: true}
        {{- end }}
        {{- if $credentials }}
        - {name: credentials, mountPath: /etc/routepace/credentials, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: config
      {{- include "routepace.configVolume" . | nindent 6 }}
    {{- if $hosted }}
    - name: cluster
      secret:
        secretName: {{ quote .Values.hosted.kubeconfigSecret }}
    {{- end }}
    {{- if $credentials }}
    - name: credentials
      {{- include "routepace.credentialsVolume" . | nindent 6 }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "routepace.args" -}}
- --cloud-provider=gce
- --cloud-config=/etc/routepace/config/gce.conf
- {{ print "--cluster-name=" .Values.clusterName | quote }}
- {{ print "--cluster-cidr=" .Values.clusterCIDR | quote }}
- --secure-port={{ int .Values.securePort }}
- --use-service-account-credentials={{ .Values.useServiceAccountCredentials | default false }}
{{- if eq .Values.mode "hosted" }}
{{- range list "kubeconfig" "authentication-kubeconfig" "authorization-kubeconfig" }}
- --{{ . }}=/etc/routepace/cluster/{{ $.Values.hosted.kubeconfigKey | default "kubeconfig" }}
{{- end }}
{{- end }}
{{ include "routepace.budgetArgs" . }}
{{- $quota := .Values.quota | default dict }}
{{- /* 0 is a value of these two. */}}
{{- if not (kindIs "invalid" $quota.writeShare) }}
- --route-project-share={{ $quota.writeShare }}
{{- end }}
{{- if not (kindIs "invalid" $quota.writeLimit) }}
- --route-project-write-limit={{ int $quota.writeLimit }}
{{- end }}
{{- with $quota.endpoint }}
- {{ print "--route-quota-endpoint=" . | quote }}
{{- end }}
{{- with .Values.ipFamilies }}
- --route-ip-families={{ join "," . }}
{{- end }}
{{- with .Values.routeNodeSelector }}
- {{ print "--route-node-selector=" . | quote }}
{{- end }}
{{- if .Values.dryRun }}
- --route-dry-run
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* The chart's variables and then the user's. Server-side apply refuses a name that comes twice. */}}
{{- define "routepace.env" -}}
{{- $own := dict -}}
{{- if ne .Values.mode "hosted" -}}
{{- $nodeAddress := dict "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.hostIP")) -}}
{{- $_ := set $own "KUBERNETES_SERVICE_HOST" (empty .Values.apiServer.host | ternary $nodeAddress (dict "value" .Values.apiServer.host)) -}}
{{- $_ := set $own "KUBERNETES_SERVICE_PORT" (dict "value" (int .Values.apiServer.port | toString)) -}}
{{- end -}}
{{- if include "routepace.hasCredentials" . -}}
{{- $_ := set $own "GOOGLE_APPLICATION_CREDENTIALS" (dict "value" (print "/etc/routepace/credentials/" (include "routepace.credentialsKey" .))) -}}
{{- end -}}
{{- range .Values.extraEnv }}{{ $_ := unset $own .name }}{{ end -}}
{{- $env := list -}}
{{- range $name, $variable := $own }}{{ $env = append $env (set $variable "name" $name) }}{{ end -}}
{{- with concat $env (.Values.extraEnv | default list) }}{{ toYaml . }}{{ end -}}
{{- end }}

{{/* Where the pod runs: the mode's defaults, each replaced by the value of its name. */}}
{{- define "routepace.placement" -}}
{{- $spec := dict -}}
{{- if eq .Values.mode "hosted" -}}
{{- $ours := dict "matchLabels" (include "routepace.labels" . | fromYaml) -}}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $ours -}}
{{- $spec = dict "topologySpreadConstraints" (list $spread) -}}
{{- else -}}
{{- $spec = dict "priorityClassName" "system-cluster-critical" "tolerations" (list (dict "operator" "Exists")) -}}
{{- if not ((.Values.affinity).nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution -}}
{{- $_ := set $spec "nodeSelector" (dict "node-role.kubernetes.io/control-plane" "") -}}
{{- end -}}
{{- end -}}
{{- range $name, $value := pick .Values.AsMap "nodeSelector" "affinity" "tolerations" "priorityClassName" "topologySpreadConstraints" -}}
{{- if $value -}}
{{- $_ := set $spec $name $value -}}
{{- else if or (kindIs "string" $value) (kindIs "slice" $value) -}}
{{- $_ := unset $spec $name -}}
{{- end -}}
{{- end -}}
{{- with $spec }}{{ toYaml . }}{{ end -}}
{{- end }}
