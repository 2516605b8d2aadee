# The mcp-sidecar image, such as registry.example.com/mcp-sidecar:0.2.0. Required.
image: ""
imagePullSecrets: []
# Of the Service and the other objects; else the release's name.
name: ""
# More than one needs a database.
replicaCount: 1

# PostgreSQL: a Secret that holds its URL. Without one, the hub keeps SQLite on a volume.
database:
  existingSecret: ""
  key: url

# SQLite's volume. It is kept when the release is removed.
volume:
  size: 20Gi
  storageClassName: ""
  existingClaim: ""

retention: 365d
# Of SQLite's file. Leave a quarter of the volume free, and so change the two together.
retentionSize: 15GiB
# Of one server in the database, such as 50GiB. Past it, its events wait in its sidecars. Set it for PostgreSQL.
serverLimit: ""

# The token with which sidecars send. Copy this Secret into their namespaces, where their chart looks for the same name.
# With `create: false` the Secret is yours, and `key` may hold a list, such as `shop=TOKEN,billing=TOKEN`. Do not copy
# such a list: give each sidecar a Secret with its own token.
tokenSecret:
  name: mcp-sidecar-hub-token
  key: token
  create: true

# A Secret with `console-token` and `signing-key` (Ed25519, as PEM); else the chart makes one. Argo CD and Flux's
# drift detection render without reading the cluster and would make new ones each time, so give them both Secrets.
existingSecret: ""

# A kubernetes.io/tls Secret, to serve events and the console over TLS.
tlsSecret: ""
# Names by which the console is reached, besides the Service's.
allowedHosts: []
# Further MCP_SIDECAR_* variables, such as MCP_SIDECAR_TRACE_URL.
env: []
# Use "::" in an IPv6 cluster.
bindAddress: 0.0.0.0

service:
  annotations: {}

podMonitor:
  # `auto` makes one if the Prometheus Operator is installed.
  enabled: auto
  labels: {}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podSecurityContext:
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
