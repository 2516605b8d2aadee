apiVersion: v1
kind: Service
metadata:
  name: tickets
spec:
  ports:
  - port: 80
    targetPort: 8000 # the server
  selector:
    app: tickets
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    owner: support
  name: tickets
spec:
  replicas: 1
  selector:
    matchLabels:
      app: tickets
  template:
    metadata:
      labels:
        app: tickets
    spec:
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - emptyDir: {}
        name: scratch
      containers:
      - image: registry.example.com/tickets:2
        name: tickets
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        args:
        - |
          serve --port 8000
          --debug-port=19463
