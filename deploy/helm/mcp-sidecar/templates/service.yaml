apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcp.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "server") | nindent 4 }}
  {{- include "mcp.optional" (list .Values.service "annotations") | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector:
    {{- include "mcp.selector" (list . "server") | nindent 4 }}
  ports:
    - name: http
      appProtocol: http
      port: {{ .Values.service.port }}
      # By number: older releases of Istio and of AWS's load balancer controller find no name on a native sidecar.
      targetPort: {{ .Values.sidecar.ports.mcp }}
