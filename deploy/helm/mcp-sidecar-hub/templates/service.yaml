apiVersion: v1
kind: Service
metadata:
  {{- include "hub.metadata" (list . (include "hub.name" .)) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "hub.selector" . | nindent 4 }}
  ports:
    {{- $protocol := ternary "http" "https" (empty .Values.tlsSecret) }}
    - {name: events, port: 9466, targetPort: events, appProtocol: {{ $protocol }}}
    - {name: console, port: 9467, targetPort: console, appProtocol: {{ $protocol }}}
