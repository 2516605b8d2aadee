{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "mcp-sidecar-monitoring.labels" (dict "root" $ "labels" $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* Grafana's sidecar puts every ConfigMap's files in one folder, so the names need a prefix. */}}
  mcp-{{ base $path }}: {{ include "mcp-sidecar-monitoring.fill" (dict "root" $ "path" $path) | toJson }}
{{- end }}
{{- end }}
