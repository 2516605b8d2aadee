# Only the sidecar's ports are open, so no caller can go around it. Add `from` to say who may call.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weather
spec:
  podSelector:
    matchLabels:
      app: weather
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 19463
    - ports:
        - port: 19464
