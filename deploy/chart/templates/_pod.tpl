{{- define "routepace.pod" -}}
{{- $hosted := eq .Values.mode "hosted" -}}
metadata:
  labels:
    {{- include "routepace.labels" . | nindent 4 }}
  annotations:
    checksum/config: {{ include "routepace.cloudConfig" . | sha256sum | quote }}
spec:
  {{- if $hosted }}
  automountServiceAccountToken: false
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "routepace.labels" . | nindent 10 }}
  {{- with .Values.nodeSelector }}
  nodeSelector:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- else }}
  serviceAccountName: {{ quote .Release.Name }}
  # Pod networking, and with it the cluster's DNS, depends on this pod.
  hostNetwork: true
  dnsPolicy: Default
  priorityClassName: system-cluster-critical
  tolerations:
    - operator: Exists
  nodeSelector:
    {{- .Values.nodeSelector | default (dict "node-role.kubernetes.io/control-plane" "") | toYaml | nindent 4 }}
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
      image: {{ required "image is required: build one with deploy/Dockerfile and push it" .Values.image | quote }}
      args:
        - --cloud-provider=gce
        - --cloud-config=/etc/routepace/config/gce.conf
        - {{ required "clusterName is required: use the stock cloud-controller-manager's --cluster-name" .Values.clusterName | print "--cluster-name=" | quote }}
        - {{ required "clusterCIDR is required: use the stock cloud-controller-manager's --cluster-cidr" .Values.clusterCIDR | print "--cluster-cidr=" | quote }}
        - --secure-port={{ int .Values.securePort }}
        - --use-service-account-credentials={{ .Values.useServiceAccountCredentials | default false }}
        {{- if $hosted }}
        - --kubeconfig=/etc/routepace/cluster/kubeconfig
        - --authentication-kubeconfig=/etc/routepace/cluster/kubeconfig
        - --authorization-kubeconfig=/etc/routepace/cluster/kubeconfig
        {{- end }}
        {{- include "routepace.budgetArgs" . | nindent 8 }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      {{- if or (not $hosted) .Values.gce.credentialsSecret }}
      env:
        {{- if not $hosted }}
        - name: KUBERNETES_SERVICE_HOST
          {{- with .Values.apiServer.host }}
          value: {{ quote . }}
          {{- else }}
          valueFrom:
            fieldRef:
              fieldPath: status.hostIP
          {{- end }}
        - name: KUBERNETES_SERVICE_PORT
          value: {{ int .Values.apiServer.port | quote }}
        {{- end }}
        {{- if .Values.gce.credentialsSecret }}
        - name: GOOGLE_APPLICATION_CREDENTIALS
          value: /etc/routepace/credentials/key.json
        {{- end }}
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
        - {name: config, mountPath: /etc/routepace/config, readOnly: true}
        {{- if $hosted }}
        - {name: cluster, mountPath: /etc/routepace/cluster, readOnly: true}
        {{- end }}
        {{- if .Values.gce.credentialsSecret }}
        - {name: credentials, mountPath: /etc/routepace/credentials, readOnly: true}
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ quote .Release.Name }}
    {{- if $hosted }}
    - name: cluster
      secret:
        secretName: {{ required "hosted.kubeconfigSecret is required in hosted mode" .Values.hosted.kubeconfigSecret | quote }}
    {{- end }}
    {{- with .Values.gce.credentialsSecret }}
    - name: credentials
      secret:
        secretName: {{ quote . }}
    {{- end }}
{{- end }}
