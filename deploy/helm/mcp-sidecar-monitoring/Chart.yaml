apiVersion: v2
name: mcp-sidecar-monitoring
description: Prometheus rules and Grafana dashboards for every mcp-sidecar in a cluster. Install it once.
type: application
version: 0.2.0
