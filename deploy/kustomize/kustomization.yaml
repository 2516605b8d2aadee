# A server with the sidecar, in plain manifests. Set the two images, make the Secret, then `kubectl apply -k .`:
#   kubectl create secret generic mcp-sidecar \
#     --from-literal=key="$(openssl rand -hex 32)" --from-literal=console-token="$(openssl rand -hex 32)"
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - server.yaml
  - network-policy.yaml
  - pod-monitor.yaml  # needs the Prometheus Operator

patches:
  - path: sidecar.yaml

images:
  - name: registry.example.com/weather
    newName: registry.example.com/weather
    newTag: "1.0"
  - name: registry.example.com/mcp-sidecar
    newName: registry.example.com/mcp-sidecar
    newTag: "0.2.0"
