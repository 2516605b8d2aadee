# One for each namespace. It scrapes every pod with a port named mcp-admin.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: mcp-sidecar
  labels:
    # Prometheus ignores a monitor without the labels that it selects by: for kube-prometheus-stack, its release's name.
    # kubectl get prometheus -A -o jsonpath='{..podMonitorSelector}'
    release: kube-prometheus-stack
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
