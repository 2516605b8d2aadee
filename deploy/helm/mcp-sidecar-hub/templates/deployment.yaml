{{- $name := include "hub.name" . }}
{{- $database := .Values.database.existingSecret }}
{{- if and (gt (int .Values.replicaCount) 1) (not $database) }}
{{- fail "replicas share PostgreSQL, not a volume: set database.existingSecret, or replicaCount=1" }}
{{- end }}
{{- $host := ternary (printf "[%s]" .Values.bindAddress) .Values.bindAddress (contains ":" .Values.bindAddress) }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service)) .Values.allowedHosts }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hub.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    # A volume attaches to one node at a time. Sidecars keep their events while the hub restarts.
    type: {{ ternary "Recreate" "RollingUpdate" (empty $database) }}
  selector:
    matchLabels:
      {{- include "hub.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "hub.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: hub
          image: {{ required "set image to the mcp-sidecar image that you have built and pushed" .Values.image | quote }}
          args: [hub]
          env:
            - {name: MCP_SIDECAR_LISTEN, value: {{ printf "%s:9466" $host | quote }}}
            - {name: MCP_SIDECAR_CONSOLE, value: {{ printf "%s:9467" $host | quote }}}
            - {name: MCP_SIDECAR_ADMIN, value: {{ printf "%s:9468" $host | quote }}}
            - {name: MCP_SIDECAR_DATA_DIR, value: /var/lib/mcp-sidecar/data}
            - {name: MCP_SIDECAR_RETENTION, value: {{ .Values.retention | quote }}}
            - {name: MCP_SIDECAR_RETENTION_SIZE, value: {{ .Values.retentionSize | quote }}}
            {{- with .Values.serverLimit }}
            - {name: MCP_SIDECAR_SERVER_LIMIT, value: {{ . | quote }}}
            {{- end }}
            - {name: MCP_SIDECAR_ALLOWED_HOST, value: {{ join "," $hosts | quote }}}
            - {name: MCP_SIDECAR_SIGNING_KEY, value: /etc/mcp-sidecar/keys/signing-key}
            - name: MCP_SIDECAR_HUB_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ .Values.tokenSecret.name | quote }}, key: {{ .Values.tokenSecret.key | quote }}}
            - name: MCP_SIDECAR_CONSOLE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "hub.secretName" . | quote }}, key: console-token}
            {{- if $database }}
            - name: MCP_SIDECAR_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ $database | quote }}, key: {{ .Values.database.key | quote }}}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: MCP_SIDECAR_TLS_CERT, value: /etc/mcp-sidecar/tls/tls.crt}
            - {name: MCP_SIDECAR_TLS_KEY, value: /etc/mcp-sidecar/tls/tls.key}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: events, containerPort: 9466}
            - {name: console, containerPort: 9467}
            - {name: admin, containerPort: 9468}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: data, mountPath: /var/lib/mcp-sidecar}
            - {name: keys, mountPath: /etc/mcp-sidecar/keys, readOnly: true}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/mcp-sidecar/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          {{- if $database }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.volume.existingClaim | default $name | quote }}
          {{- end }}
        - name: keys
          secret:
            secretName: {{ include "hub.secretName" . | quote }}
            items: [{key: signing-key, path: signing-key}]
        {{- with .Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
