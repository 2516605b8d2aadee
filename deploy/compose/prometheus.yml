global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules/mcp-sidecar.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: mcp-sidecar
    static_configs:
      - targets: ["sidecar:9464"]
  - job_name: mcp-sidecar-hub
    static_configs:
      - targets: ["hub:9468"]
