{{- if eq (include "mcp.redis" .) "valkey" }}
{{- $name := printf "%s-valkey" (include "mcp.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "valkey") | nindent 4 }}
spec:
  replicas: 1
  # Two at once would each hold a part of the state.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "mcp.selector" (list . "valkey") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mcp.labels" (list . "valkey") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {{- toYaml (.Values.podSecurityContext | default dict) | nindent 8 }}
      {{- include "mcp.optional" (list .Values "imagePullSecrets" "nodeSelector" "tolerations") | nindent 6 }}
      containers:
        - name: valkey
          image: {{ .Values.redis.image | quote }}
          command: [valkey-server]
          # Nothing is saved: a restart costs the correlation of the calls that are waiting, and no call.
          args:
            - --port
            - "6379"
            - --requirepass
            - $(REDIS_PASSWORD)
            - --save
            - ""
            - --maxmemory
            - {{ .Values.redis.maxMemory | quote }}
            - --maxmemory-policy
            - allkeys-lru
          env:
            {{- include "mcp.secretVariable" (list . "REDIS_PASSWORD" "redis-password") | nindent 12 }}
          ports:
            - name: redis
              containerPort: 6379
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 5
          resources:
            {{- toYaml .Values.redis.resources | nindent 12 }}
          securityContext:
            {{- include "mcp.confined" . | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "valkey") | nindent 4 }}
spec:
  selector:
    {{- include "mcp.selector" (list . "valkey") | nindent 4 }}
  ports:
    - name: tcp-redis
      port: 6379
      targetPort: redis
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mcp.labels" (list . "valkey") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mcp.selector" (list . "valkey") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "mcp.selector" (list . "server") | nindent 14 }}
      ports:
        - port: 6379
{{- end }}
{{- end }}
