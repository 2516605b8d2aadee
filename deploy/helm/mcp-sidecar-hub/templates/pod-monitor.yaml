{{- $enabled := toString .Values.podMonitor.enabled }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor")) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "hub.metadata" (list . (include "hub.name" .)) | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "hub.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      relabelings:
        - action: replace
          targetLabel: job
          replacement: mcp-sidecar-hub
{{- end }}
