{{- define "mcp.name" -}}
{{ .Values.name | default .Release.Name }}
{{- end }}

{{- define "mcp.secretName" -}}
{{ .Values.existingSecret | default (printf "%s-sidecar" (include "mcp.name" .)) }}
{{- end }}

{{/* Both take (list $ COMPONENT). */}}
{{- define "mcp.selector" -}}
app.kubernetes.io/name: {{ include "mcp.name" (first .) | quote }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "mcp.labels" -}}
{{ include "mcp.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* Where the replicas share state: "secret", "url", "valkey" or nothing. */}}
{{- define "mcp.redis" -}}
{{- $redis := .Values.redis }}
{{- if eq (toString $redis.enabled) "false" }}
{{- else if $redis.existingSecret }}secret
{{- else if $redis.url }}url
{{- else if or (eq (toString $redis.enabled) "true") (gt (int .Values.replicaCount) 1) }}valkey
{{- end }}
{{- end }}

{{- define "mcp.hasPodMonitor" -}}
{{- $enabled := toString .Values.podMonitor.enabled }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) }}true{{ end }}
{{- end }}

{{/* Takes (list $ VARIABLE KEY). */}}
{{- define "mcp.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ include "mcp.secretName" (first .) | quote }}
      key: {{ last . }}
{{- end }}

{{/* Those of the named values that are set. Takes (list VALUES NAME...). */}}
{{- define "mcp.optional" -}}
{{- $values := first . }}
{{- $set := dict }}
{{- range $name := rest . }}
{{- with get $values $name }}{{ $_ := set $set $name . }}{{ end }}
{{- end }}
{{- with $set }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "mcp.confined" -}}
runAsNonRoot: true
{{- if eq (toString (.Values.podSecurityContext).runAsUser) "0" }}
runAsUser: 65532
{{- end }}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
seccompProfile:
  type: RuntimeDefault
{{- end }}
