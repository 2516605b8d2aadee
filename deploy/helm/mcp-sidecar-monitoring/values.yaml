# Written by `python -m grafana.generate`, from grafana/thresholds.py.

rules:
  # Needs the Prometheus Operator's PrometheusRule kind.
  enabled: true
  # Whatever your Prometheus's ruleSelector asks for, such as `release: kube-prometheus-stack`.
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Alerts to leave out, by name.
  disabled: []

dashboards:
  enabled: true
  # What Grafana's dashboard sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}

thresholds:
  # Calls that a window must hold before a ratio of them can alert.
  minCalls: 20
  # Tasks that an hour must hold before their input ratio can alert.
  minTasks: 10
  # A tool's calls rejected for invalid input.
  invalidInputRatio: 0.2
  # A ratio is rising when it is this many times its value over the past day.
  riseFactor: 3
  # The lowest invalid-input ratio that can count as rising.
  riseFloor: 0.05
  # A server's calls that are denied.
  deniedRatio: 0.25
  # A server's calls rejected for a protocol error.
  protocolErrorRatio: 0.1
  # Denials, or protocol errors, among requests of every method.
  refusedRequestRatio: 0.5
  # Requests for input per task. Also per call, if that ratio is rising.
  inputRatio: 0.5
  # Rounds of input per call, whether or not that ratio is rising.
  inputRounds: 1.5
  # The share of finished calls that should not fail.
  successObjective: 0.99
  # A tool's calls that do not succeed, whatever the cause.
  outageRatio: 0.9
  # A tool's finished calls that fail because of a dependency.
  dependencyRatio: 0.1
  # A tool's finished calls that the client gives up on.
  cancelledRatio: 0.2
  # The 95th percentile of a tool's server time, without tasks.
  latencySeconds: 10
  # Calls in 15 minutes that may or may not have run.
  unknownOutcomes: 3
  # The oldest wait for input. Keep it below the sidecar's abandon-after.
  waitSeconds: 1800
  # A tool's calls that are abandoned, over an hour.
  abandonedRatio: 0.2
  # The age of the oldest event that the hub has not acknowledged.
  shippingLagSeconds: 300
  # How long a condition must hold before it alerts.
  sustain: 5m
  # The same, for the critical alerts and a sidecar that is down.
  downFor: 2m
  # How long a tool may have calls in progress and finish none.
  stalledFor: 30m
  # The outcomes that spend the budget.
  failedOutcomes: tool_error|unavailable|unknown
  # Where your people can read the runbooks.
  runbookUrl: docs/runbooks.md
  # The hub's console, which the dashboards link to.
  consoleUrl: http://localhost:9467
