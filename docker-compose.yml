# docker compose up, then open http://localhost:3000. See docs/deployment.md.
# For your own server: MCP_SIDECAR_UPSTREAM=http://host.docker.internal:8000 docker compose up
name: mcp-sidecar

x-confined: &confined
  read_only: true
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-demo: &demo
  <<: *confined
  build:
    context: .
    args:
      EXTRA: demo

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

services:
  sidecar:
    <<: *confined
    build: .
    command: [run]
    environment:
      MCP_SIDECAR_UPSTREAM: ${MCP_SIDECAR_UPSTREAM:-http://demo:8000/mcp}
      MCP_SIDECAR_NAME: ${MCP_SIDECAR_NAME:-}
      MCP_SIDECAR_LISTEN: 0.0.0.0:8080
      MCP_SIDECAR_ADMIN: 0.0.0.0:9464
      MCP_SIDECAR_ONLY_REPLICA: "on"
      MCP_SIDECAR_TENANT_LABELS: "20"
      MCP_SIDECAR_HUB: http://hub:9466
      MCP_SIDECAR_CONFIG: /run/tokens/sidecar.toml
      # The console leaves the container's loopback only when you give it a token.
      MCP_SIDECAR_CONSOLE: ${MCP_SIDECAR_CONSOLE_TOKEN:+0.0.0.0:9465}
      MCP_SIDECAR_CONSOLE_TOKEN: ${MCP_SIDECAR_CONSOLE_TOKEN:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9464:9464
      - 127.0.0.1:9465:9465
    networks:
      default:
        # The demo's traffic uses a name that exists only in front of the demo, so it can never reach your server.
        aliases: ["${MCP_SIDECAR_UPSTREAM:+no-}demo-sidecar"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["sidecar:/var/lib/mcp-sidecar", "tokens:/run/tokens:ro"]
    stop_grace_period: 40s
    depends_on:
      hub: {condition: service_healthy}
      demo: {condition: service_healthy}
      collector: {condition: service_started}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz')"]

  # Its console asks for a token: docker compose exec hub grep console /run/tokens/hub.toml
  hub:
    <<: *confined
    build: .
    command: [hub]
    environment:
      MCP_SIDECAR_LISTEN: 0.0.0.0:9466
      MCP_SIDECAR_CONSOLE: 0.0.0.0:9467
      MCP_SIDECAR_ADMIN: 0.0.0.0:9468
      MCP_SIDECAR_CONFIG: /run/tokens/hub.toml
      MCP_SIDECAR_CONSOLE_TOKEN: ${MCP_SIDECAR_CONSOLE_TOKEN:-}
    ports: ["127.0.0.1:9467:9467"]
    volumes: ["hub:/var/lib/mcp-sidecar", "tokens:/run/tokens:ro"]
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9468/readyz')"]

  # Makes the hub's tokens at the first start, so that the stack has no default password.
  tokens:
    <<: *confined
    build: .
    entrypoint: [python, /make_tokens.py]
    command: [/var/lib/mcp-sidecar]
    volumes: ["tokens:/var/lib/mcp-sidecar", "./deploy/compose/make_tokens.py:/make_tokens.py:ro"]

  demo:
    <<: *demo
    entrypoint: [python, -m, mcp_sidecar.demo.server]
    command: [--listen, "0.0.0.0:8000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000)).close()"]

  traffic:
    <<: *demo
    # Idle when the sidecar stands in front of your own server.
    entrypoint: [sh, -c, '${MCP_SIDECAR_UPSTREAM:+exec sleep infinity; }exec python -m mcp_sidecar.demo.traffic "$$@"', traffic]
    command: [--url, "http://demo-sidecar:8080/mcp"]
    depends_on:
      sidecar: {condition: service_healthy}

  # Its image holds one program and no HTTP client, so it has no health check.
  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.159.0
    command: [--config=/etc/otelcol/config.yaml]
    ports: ["127.0.0.1:4318:4318"]
    volumes: ["./deploy/compose/collector.yaml:/etc/otelcol/config.yaml:ro"]
    depends_on: [tempo, loki]

  prometheus:
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
      - --enable-feature=exemplar-storage
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.33.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  tempo:
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/etc/tempo.yaml]
    volumes:
      - ./deploy/compose/tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo
    healthcheck:
      <<: *check
      test: [CMD, /tempo, -health]

  loki:
    image: grafana/loki:3.7.6
    command: [-config.file=/etc/loki/loki.yaml]
    volumes:
      - ./deploy/compose/loki.yaml:/etc/loki/loki.yaml:ro
      - loki:/loki
    healthcheck:
      <<: *check
      test: [CMD, /usr/bin/loki, -health]

  grafana:
    image: grafana/grafana:13.0.1
    environment:
      # Nobody can log in, so no default password works.
      # Explore, where exemplars and traces open, needs viewers_can_edit.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      # Answers only as localhost, so that a web page cannot read it by DNS rebinding.
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/mcp-sidecar.yaml:ro
      - ./deploy/compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/mcp-sidecar.yaml:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://localhost:3000/api/health"]

volumes:
  sidecar:
  hub:
  tokens:
  prometheus:
  alertmanager:
  tempo:
  loki:
