{{- $server := .Values.server }}
{{- $store := .Values.store }}
{{- $stateful := eq $store.type "persistent" }}
{{- $ports := append (values .Values.sidecar.ports) $server.port | toStrings }}
{{- if ne (len (uniq $ports)) 4 }}
{{- fail "The server and the sidecar share a network: server.port and the three sidecar.ports must all differ." }}
{{- end }}
{{- if and (eq $store.type "existingClaim") (gt (int .Values.replicaCount) 1) }}
{{- fail "Replicas cannot share one store: set store.type to persistent." }}
{{- end }}
{{- if and .Values.hub.url (eq $store.type "none") }}
{{- fail "Events are shipped to the hub from the store: with hub.url, store.type cannot be none." }}
{{- end }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if eq $store.type "emptyDir" }}
{{- /* The cluster autoscaler keeps a node for as long as a pod on it has an emptyDir that is not listed here. */}}
{{- $evictable := "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" }}
{{- $_ := set $annotations $evictable (list (get $annotations $evictable) "mcp-sidecar-store" | compact | join ",") }}
{{- end }}
{{- if .Values.istio.excludeAdminPort }}
{{- $excluded := "traffic.sidecar.istio.io/excludeInboundPorts" }}
{{- $_ := set $annotations $excluded (list (get $annotations $excluded) .Values.sidecar.ports.admin | compact | join ",") }}
{{- end }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $stateful }}
metadata:
  name: {{ include "mcp.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "server") | nindent 4 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicaCount) }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  {{- if $stateful }}
  serviceName: {{ include "mcp.name" . | quote }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: mcp-sidecar-store
      spec:
        accessModes: [ReadWriteOnce]
        {{- include "mcp.optional" (list $store "storageClassName") | nindent 8 }}
        resources:
          requests:
            storage: {{ $store.size }}
  {{- else if eq $store.type "existingClaim" }}
  # The new pod cannot mount the claim while the old one has it.
  strategy:
    type: Recreate
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
  {{- end }}
  selector:
    matchLabels:
      {{- include "mcp.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mcp.labels" (list . "server") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # The drain, then the server's own shutdown, then five seconds for the sidecar to flush, and ten for a hub.
      terminationGracePeriodSeconds: {{ add .Values.sidecar.drainSeconds $server.shutdownSeconds 5 (empty .Values.hub.url | ternary 0 10) }}
      automountServiceAccountToken: {{ .Values.automountServiceAccountToken }}
      securityContext:
        {{- toYaml (.Values.podSecurityContext | default dict) | nindent 8 }}
      {{- include "mcp.optional" (list .Values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints") | nindent 6 }}
      initContainers:
        {{- include "mcp.sidecar" . | nindent 8 }}
      containers:
        - name: server
          image: {{ required "Set server.image to the image of your MCP server." $server.image | quote }}
          imagePullPolicy: {{ $server.imagePullPolicy }}
          ports:
            - name: mcp-upstream
              containerPort: {{ $server.port }}
          # Keeps SIGTERM from the server while the sidecar drains.
          lifecycle:
            preStop:
              sleep:
                seconds: {{ .Values.sidecar.drainSeconds }}
          {{- include "mcp.optional" (list $server "command" "args" "env" "envFrom" "volumeMounts" "resources" "startupProbe" "readinessProbe" "livenessProbe" "securityContext") | nindent 10 }}
      {{- if or .Values.volumes (has $store.type (list "emptyDir" "existingClaim")) }}
      volumes:
        {{- if eq $store.type "existingClaim" }}
        - name: mcp-sidecar-store
          persistentVolumeClaim:
            claimName: {{ required "Set store.claimName to your PersistentVolumeClaim." $store.claimName | quote }}
        {{- else if eq $store.type "emptyDir" }}
        - name: mcp-sidecar-store
          emptyDir: {}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
