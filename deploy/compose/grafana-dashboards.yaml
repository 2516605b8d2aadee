apiVersion: 1

providers:
  - name: mcp-sidecar
    type: file
    folder: MCP
    options:
      path: /etc/grafana/dashboards
