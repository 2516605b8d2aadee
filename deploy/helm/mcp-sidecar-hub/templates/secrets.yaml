{{- /* The history outlives the release, and so must the key that signed it and the token that its sidecars hold. */}}
{{- if not .Values.existingSecret }}
{{- $live := lookup "v1" "Secret" .Release.Namespace (include "hub.secretName" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "hub.metadata" (list . (include "hub.secretName" .)) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  console-token: {{ dig "data" "console-token" (randAlphaNum 48 | b64enc) $live | quote }}
  signing-key: {{ dig "data" "signing-key" (genPrivateKey "ed25519" | b64enc) $live | quote }}
{{- end }}
{{- if .Values.tokenSecret.create }}
{{- $live := lookup "v1" "Secret" .Release.Namespace .Values.tokenSecret.name }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "hub.metadata" (list . .Values.tokenSecret.name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{ .Values.tokenSecret.key | quote }}: {{ dig "data" .Values.tokenSecret.key (randAlphaNum 48 | b64enc) $live | quote }}
{{- end }}
