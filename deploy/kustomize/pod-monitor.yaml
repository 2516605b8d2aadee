# One for each namespace. It scrapes every pod with a port named mcp-admin, which includes all that `inject` changed.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mcp-sidecar
spec:
  selector: {}
  # The Argo Rollouts analysis tells the canary's pods by this label.
  podTargetLabels: [rollouts-pod-template-hash]
  podMetricsEndpoints:
    - port: mcp-admin
      interval: 15s
      relabelings:
        - action: replace
          targetLabel: job
          replacement: mcp-sidecar
