{{- if include "mcp.hasPodMonitor" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "mcp.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "mcp.labels" (list . "server") | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "mcp.selector" (list . "server") | nindent 6 }}
  # The Argo Rollouts analysis tells the canary's pods by this label.
  podTargetLabels: [rollouts-pod-template-hash]
  podMetricsEndpoints:
    - port: sidecar-admin
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: mcp-sidecar
{{- end }}
