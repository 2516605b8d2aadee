{{/* The file at .path, with each ${threshold} replaced by its value. */}}
{{- define "mcp-sidecar-monitoring.fill" -}}
{{- $text := .root.Files.Get .path -}}
{{- range $name, $value := .root.Values.thresholds -}}
{{- $text = $text | replace (printf "\"#${%s}\"" $name) (toString $value) | replace (printf "${%s}" $name) (toString $value) -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/* The usual labels, under those in .labels. */}}
{{- define "mcp-sidecar-monitoring.labels" -}}
{{- $usual := dict "app.kubernetes.io/name" .root.Chart.Name "app.kubernetes.io/instance" .root.Release.Name "app.kubernetes.io/managed-by" .root.Release.Service -}}
{{- mergeOverwrite $usual (default dict .labels) | toYaml -}}
{{- end -}}
