auth_enabled: false

server:
  http_listen_port: 3100

common:
  path_prefix: /loki
  instance_addr: 127.0.0.1
  replication_factor: 1
  ring:
    kvstore:
      store: inmemory
  storage:
    filesystem:
      chunks_directory: /loki/chunks
      rules_directory: /loki/rules

# OTLP logs need structured metadata, and that needs tsdb and v13.
schema_config:
  configs:
    - from: "2025-01-01"
      schema: v13
      store: tsdb
      object_store: filesystem
      index:
        prefix: index_
        period: 24h

# As long as Tempo keeps the traces.
limits_config:
  retention_period: 336h

compactor:
  retention_enabled: true
  delete_request_store: filesystem

analytics:
  reporting_enabled: false
