{{- if .Values.rules.enabled }}
{{- $file := include "mcp-sidecar-monitoring.fill" (dict "root" . "path" "files/rules.yml") | fromYaml }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $rule := $group.rules }}
{{- if $rule.alert }}
{{- $_ := mergeOverwrite $rule.labels (default dict $.Values.rules.alertLabels) }}
{{- end }}
{{- if not (has $rule.alert (default list $.Values.rules.disabled)) }}
{{- $kept = append $kept $rule }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mcp-sidecar-monitoring.labels" (dict "root" . "labels" .Values.rules.labels) | nindent 4 }}
spec: {{- toYaml $file | nindent 2 }}
{{- end }}
