{{- if not .Values.existingSecret }}
{{- $live := lookup "v1" "Secret" .Release.Namespace (include "mcp.secretName" .) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "mcp.secretName" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "server") | nindent 4 }}
  {{- if has .Values.store.type (list "persistent" "existingClaim") }}
  annotations:
    # The store outlives the release, and cannot be verified without its key.
    helm.sh/resource-policy: keep
  {{- end }}
data:
  {{- range list "key" "console-token" "redis-password" }}
  {{ . }}: {{ dig "data" . (randAlphaNum 48 | b64enc) $live | quote }}
  {{- end }}
{{- end }}
