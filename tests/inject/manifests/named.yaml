# The weather server. Owned by the platform team.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weather   # also the server's name
spec:
  selector:
    matchLabels: &labels
      app: weather
  template:
    metadata:
      labels: *labels
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: "registry.example.com/weather:1.4"
          ports:
            - name: http  # MCP
              containerPort: 3000
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /ready, port: 'http'}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # resources: {}

---
apiVersion: v1
kind: Service
metadata:
  name: weather
spec:
  selector:
    app: weather
  ports:
    - port: 80
      targetPort: http
---
# Not ours to touch.
apiVersion: v1
kind: ConfigMap
metadata: {name: cities}
data:
  list: |
    Zürich
    ---
    Kraków
