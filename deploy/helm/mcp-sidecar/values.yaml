# The workload, its Service and the `server` label. Empty: the release's name.
name: ""
replicaCount: 1

server:
  # Required: any image that serves MCP over plain HTTP.
  image: ""
  imagePullPolicy: IfNotPresent
  port: 8000
  # True for a server that listens only on 127.0.0.1. Any other is reached at the pod's address, as a Service would.
  listensOnLoopback: false
  # True for a server that answers 421 or 403 to any Host but localhost, as the SDKs do when bound to loopback.
  # It is then reached over loopback, and the Service's names are rewritten.
  # Add your public ones to sidecar.settings.rewrite-host.
  acceptsOnlyLocalhost: false
  command: []
  args: []
  env: []
  envFrom: []
  volumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # The pod is ready once the server's port accepts connections. Probes given here are added to that.
  # To them, the server's port is named mcp-upstream.
  startupProbe: {}
  readinessProbe: {}
  livenessProbe: {}
  # The server's time between SIGTERM and SIGKILL, after the drain.
  shutdownSeconds: 30
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}

sidecar:
  # Required: build it from the checkout's Dockerfile and push it to your registry.
  image: ""
  imagePullPolicy: IfNotPresent
  # "::" in an IPv6 cluster.
  bindAddress: 0.0.0.0
  ports: {mcp: 19463, admin: 19464, console: 19465}
  # The wait for open calls when a pod stops.
  drainSeconds: 25
  # Such as http://collector.monitoring:4318. Empty: nothing is exported.
  otlpEndpoint: ""
  # Flags of `mcp-sidecar run`, such as {capture: errors, redact-key: [iban]}.
  settings: {}
  env: []
  volumeMounts: []
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}

# A Secret of yours with `key`, `console-token` and, for the chart's Valkey, a URL-safe `redis-password`.
# Empty: the chart makes one and keeps it across upgrades. `helm template` and Argo CD cannot, so set this there.
existingSecret: ""

store:
  # emptyDir: goes with the pod. persistent: a StatefulSet with a claim for each pod.
  # existingClaim: your claim, for one replica. none: no audit store.
  type: emptyDir
  # For persistent. Keep the size above one and a half times the retention-size setting.
  size: 2Gi
  storageClassName: ""
  # For existingClaim.
  claimName: ""

hub:
  # Such as http://mcp-sidecar-hub:9466. Events are then shipped there, and outlive their pod.
  url: ""
  # A Secret in this namespace whose `token` is the hub's. The hub's chart makes this one in its own namespace.
  tokenSecret: mcp-sidecar-hub-token

redis:
  # auto: when there is more than one replica. Set it to true if an autoscaler adds them.
  enabled: auto
  # Your own Valkey or Redis: a URL without a password, or a Secret with the key `url`. Else the chart runs one.
  url: ""
  existingSecret: ""
  image: docker.io/valkey/valkey:9.1.2
  maxMemory: 128mb
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}

service:
  type: ClusterIP
  port: 80
  # ClientIP for a server that keeps sessions in its own memory.
  sessionAffinity: None
  annotations: {}

podMonitor:
  # auto: when the cluster has the Prometheus Operator's resources.
  enabled: auto
  interval: 15s
  # Whatever your Prometheus selects monitors by, such as {release: kube-prometheus-stack}.
  labels: {}

networkPolicy:
  # Admits only the sidecar's ports, so that no caller can go around it. Egress is left alone.
  enabled: true
  # NetworkPolicy peers. Empty: anyone.
  clients: []
  scrapers: []
  extraIngress: []

istio:
  # Takes the admin port out of the mesh, so that Prometheus can scrape it under strict mTLS.
  excludeAdminPort: false

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
serviceAccountName: ""
automountServiceAccountToken: false
imagePullSecrets: []
volumes: []
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
