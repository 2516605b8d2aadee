{{- define "mcp.sidecar" -}}
{{- $sidecar := .Values.sidecar -}}
- name: mcp-sidecar
  image: {{ required "Set sidecar.image: build it from the checkout's Dockerfile and push it to your registry." $sidecar.image | quote }}
  imagePullPolicy: {{ $sidecar.imagePullPolicy }}
  restartPolicy: Always
  args: [run]
  env:
    {{- include "mcp.sidecarVariables" . | nindent 4 }}
  ports:
    - name: mcp
      containerPort: {{ $sidecar.ports.mcp }}
    # Not `mcp-admin`, which the PodMonitor for injected pods would scrape a second time.
    - name: sidecar-admin
      containerPort: {{ $sidecar.ports.admin }}
  # The server starts only once this probe passes, so it must not look at the server.
  startupProbe:
    httpGet: {path: /healthz, port: sidecar-admin}
    periodSeconds: 1
    timeoutSeconds: 3
    failureThreshold: 60
  livenessProbe:
    httpGet: {path: /healthz, port: sidecar-admin}
    periodSeconds: 10
    timeoutSeconds: 3
    failureThreshold: 6
  readinessProbe:
    httpGet: {path: /readyz, port: sidecar-admin}
    periodSeconds: 5
    timeoutSeconds: 3
    failureThreshold: 3
  # SIGTERM reaches a native sidecar only after the server has exited, too late to drain.
  lifecycle:
    preStop:
      exec:
        command: [mcp-sidecar, drain]
  resources:
    {{- toYaml $sidecar.resources | nindent 4 }}
  securityContext:
    {{- include "mcp.confined" . | nindent 4 }}
  {{- $mounts := $sidecar.volumeMounts | default list }}
  {{- if ne .Values.store.type "none" }}
  {{- $mounts = prepend $mounts (dict "name" "mcp-sidecar-store" "mountPath" "/var/lib/mcp-sidecar") }}
  {{- end }}
  {{- with $mounts }}
  volumeMounts:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "mcp.sidecarVariables" -}}
{{- $sidecar := .Values.sidecar }}
{{- $name := include "mcp.name" . }}
{{- $redis := include "mcp.redis" . }}
{{- $host := ternary (printf "[%s]" $sidecar.bindAddress) $sidecar.bindAddress (contains ":" $sidecar.bindAddress) }}
{{- $settings := deepCopy $sidecar.settings }}
{{- $_ := set $settings "name" $name }}
{{- $_ = set $settings "upstream" (printf "127.0.0.1:%v" .Values.server.port) }}
{{- $_ = set $settings "listen" (printf "%s:%v" $host $sidecar.ports.mcp) }}
{{- $_ = set $settings "admin" (printf "%s:%v" $host $sidecar.ports.admin) }}
{{- $_ = set $settings "console" (printf "127.0.0.1:%v" $sidecar.ports.console) }}
{{- $_ = set $settings "drain-timeout" (printf "%vs" $sidecar.drainSeconds) }}
{{- if eq .Values.store.type "none" }}
{{- $_ = set $settings "store" "off" }}
{{- $_ = set $settings "console" "off" }}
{{- end }}
{{- with .Values.hub.url }}
{{- $_ = set $settings "hub" . }}
{{- end }}
{{- if eq $redis "url" }}
{{- $_ = set $settings "redis-url" .Values.redis.url }}
{{- end }}
{{- if .Values.server.acceptsOnlyLocalhost }}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace) }}
{{- $_ = set $settings "rewrite-host" (concat $hosts (get $settings "rewrite-host" | default list | toStrings)) }}
{{- end -}}
{{ include "mcp.secretVariable" (list . "MCP_SIDECAR_KEY" "key") }}
# The server shares the pod's loopback, so without a token its tools could read the console.
{{ include "mcp.secretVariable" (list . "MCP_SIDECAR_CONSOLE_TOKEN" "console-token") }}
{{- if not (or .Values.server.listensOnLoopback .Values.server.acceptsOnlyLocalhost) }}
# Over loopback every caller would look local, and the Go SDKs would refuse any Host but localhost.
- name: MCP_SIDECAR_UPSTREAM_IP
  valueFrom:
    fieldRef:
      fieldPath: status.podIP
{{- end }}
{{- if not (hasKey $settings "release") }}
{{ include "mcp.release" . }}
{{- end }}
{{- if .Values.hub.url }}
- name: MCP_SIDECAR_HUB_TOKEN
  valueFrom:
    secretKeyRef:
      name: {{ .Values.hub.tokenSecret | quote }}
      key: token
{{- end }}
{{- range $setting, $value := $settings }}
{{- if kindIs "slice" $value }}
{{- $value = join (ternary "\n" "," (has $setting (list "redact-pattern" "rejection-rule" "verdict-rule"))) $value }}
{{- else if not (kindIs "string" $value) }}
{{- $value = toJson $value }}
{{- end }}
- name: MCP_SIDECAR_{{ $setting | upper | replace "-" "_" }}
  value: {{ $value | quote }}
{{- end }}
{{- if eq $redis "secret" }}
- name: MCP_SIDECAR_REDIS_URL
  valueFrom:
    secretKeyRef:
      name: {{ .Values.redis.existingSecret | quote }}
      key: url
{{- else if eq $redis "valkey" }}
{{ include "mcp.secretVariable" (list . "REDIS_PASSWORD" "redis-password") }}
- name: MCP_SIDECAR_REDIS_URL
  value: redis://:$(REDIS_PASSWORD)@{{ $name }}-valkey:6379
{{- end }}
{{- with $sidecar.otlpEndpoint }}
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ . | quote }}
{{- end }}
{{- $given := list }}
{{- range $sidecar.env }}{{ $given = append $given .name }}{{ end }}
{{- if not (has "OTEL_RESOURCE_ATTRIBUTES" $given) }}
# The dashboards filter exported events by their namespace.
- name: OTEL_RESOURCE_ATTRIBUTES
  value: k8s.namespace.name={{ .Release.Namespace }}
{{- end }}
{{- with $sidecar.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The image's tag, which people know, and the pod template's hash, which changes with every rollout. */}}
{{- define "mcp.release" -}}
{{- $label := ternary "controller-revision-hash" "pod-template-hash" (eq .Values.store.type "persistent") }}
{{- $tag := .Values.server.image | splitList "@" | first | regexFind ":[^:/]+$" | trimPrefix ":" | trunc 24 -}}
- name: POD_REVISION
  valueFrom:
    fieldRef:
      fieldPath: metadata.labels['{{ $label }}']
- name: MCP_SIDECAR_RELEASE
  value: {{ list $tag "$(POD_REVISION)" | compact | join "-" | quote }}
{{- end }}
