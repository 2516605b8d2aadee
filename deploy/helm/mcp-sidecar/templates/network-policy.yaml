{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "mcp.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "server") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcp.selector" (list . "server") | nindent 6 }}
  policyTypes: [Ingress]
  # By number: not every network plugin looks for a port's name on a native sidecar.
  ingress:
    - ports:
        - port: {{ .Values.sidecar.ports.mcp }}
      {{- with $policy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports:
        - port: {{ .Values.sidecar.ports.admin }}
      {{- with $policy.scrapers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $policy.extraIngress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
