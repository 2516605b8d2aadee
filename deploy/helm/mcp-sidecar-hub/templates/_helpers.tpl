{{- define "hub.name" -}}
{{ .Values.name | default .Release.Name }}
{{- end }}

{{- define "hub.secretName" -}}
{{ .Values.existingSecret | default (printf "%s-keys" (include "hub.name" .)) }}
{{- end }}

{{- define "hub.selector" -}}
app.kubernetes.io/name: mcp-sidecar-hub
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "hub.metadata" -}}
name: {{ last . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "hub.selector" (first .) | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
