# Written by `python -m grafana.generate`, from grafana/rules.py.
groups:
  - name: mcp-sidecar
    rules:
      - record: tool:mcp_tool_rejected_ratio:5m
        expr: clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_rejected_total[5m])) / (sum by (namespace, server, tool) (increase(mcp_tool_started_total[5m])) > 0), 1)
      - record: tool:mcp_tool_invalid_input_ratio:5m
        expr: clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_rejected_total{outcome="invalid_input"}[5m])) / ((sum by (namespace, server, tool) (increase(mcp_tool_started_total[5m])) - sum by (namespace, server, tool) (increase(mcp_tool_rejected_total{outcome!="invalid_input"}[5m]))) > 0), 1)
      - record: tool:mcp_task_input_ratio:1h
        expr: sum by (namespace, server, tool) (increase(mcp_task_input_total[1h])) / (sum by (namespace, server, tool) (increase(mcp_task_created_total[1h])) > 0)
      - record: tool:mcp_tool_input_ratio:1h
        expr: sum by (namespace, server, tool) (increase(mcp_tool_input_required_total[1h])) / (sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) > 0)
      - record: tool:mcp_started:increase5m
        expr: sum by (namespace, server, tool) (increase(mcp_tool_started_total[5m]))
      - record: tool:mcp_judged:increase5m
        expr: (sum by (namespace, server, tool) (increase(mcp_tool_started_total[5m])) - sum by (namespace, server, tool) (increase(mcp_tool_rejected_total{outcome!="invalid_input"}[5m])))
      - record: tool:mcp_invalid:increase5m
        expr: sum by (namespace, server, tool) (increase(mcp_tool_rejected_total{outcome="invalid_input"}[5m]))
      - record: tool:mcp_input_required:increase5m
        expr: sum by (namespace, server, tool) (increase(mcp_tool_input_required_total[5m]))
      - record: tool:mcp_ended:increase5m
        expr: sum by (namespace, server, tool) (increase({__name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m]))
      - record: tool:mcp_declined:increase5m
        expr: sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="declined", reason!="not_inspected"}[5m]))
      - record: server:mcp_failed:increase5m
        expr: sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"tool_error|unavailable|unknown", reason!="not_inspected"}[5m]))
      - record: server:mcp_budgeted:increase5m
        expr: sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[5m]))
      - alert: McpInvalidInputHigh
        expr: |-
          tool:mcp_tool_invalid_input_ratio:5m > 0.2
          and tool:mcp_judged:increase5m >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} rejects {{ $value | humanizePercentage }} of its calls for invalid input'
          runbook_url: docs/runbooks.md#mcpinvalidinputhigh
      - alert: McpInvalidInputRising
        expr: |-
          tool:mcp_tool_invalid_input_ratio:5m > 0.05 <= 0.2
          and tool:mcp_tool_invalid_input_ratio:5m > 3 * tool:mcp_tool_invalid_input_ratio:past_day
          and tool:mcp_judged:increase5m >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} rejects {{ $value | humanizePercentage }} of its calls for invalid input, well above its past day'
          runbook_url: docs/runbooks.md#mcpinvalidinputrising
      - alert: McpDenialsHigh
        expr: |-
          clamp_max(sum by (namespace, server) (increase(mcp_tool_rejected_total{outcome="denied"}[5m])) / (sum by (namespace, server) (increase(mcp_tool_started_total[5m])) > 0), 1) > 0.25
            and sum by (namespace, server) (increase(mcp_tool_started_total[5m])) >= 20
          or clamp_max(sum by (namespace, server) (increase(mcp_requests_total{outcome="denied"}[5m])) / (sum by (namespace, server) (increase(mcp_requests_total[5m])) > 0), 1) > 0.5
            and sum by (namespace, server) (increase(mcp_requests_total[5m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} refuses {{ $value | humanizePercentage }} of its traffic as unauthenticated or forbidden'
          runbook_url: docs/runbooks.md#mcpdenialshigh
      - alert: McpProtocolRejectionsHigh
        expr: |-
          clamp_max(sum by (namespace, server) (increase(mcp_tool_rejected_total{outcome="protocol_error"}[5m])) / (sum by (namespace, server) (increase(mcp_tool_started_total[5m])) > 0), 1) > 0.1
            and sum by (namespace, server) (increase(mcp_tool_started_total[5m])) >= 20
          or clamp_max(sum by (namespace, server) (increase(mcp_requests_total{outcome="protocol_error"}[5m])) / (sum by (namespace, server) (increase(mcp_requests_total[5m])) > 0), 1) > 0.5
            and sum by (namespace, server) (increase(mcp_requests_total[5m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} refuses {{ $value | humanizePercentage }} of its traffic for protocol errors'
          runbook_url: docs/runbooks.md#mcpprotocolrejectionshigh
      - alert: McpTaskInputRatioHigh
        expr: |-
          tool:mcp_task_input_ratio:1h > 0.5
          and sum by (namespace, server, tool) (increase(mcp_task_created_total[1h])) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Tasks of {{ $labels.tool }} on {{ $labels.server }} ask for input {{ $value | printf "%.2f" }} times each
          runbook_url: docs/runbooks.md#mcptaskinputratiohigh
      - alert: McpToolInputRatioHigh
        expr: |-
          (
            tool:mcp_tool_input_ratio:1h > 1.5
            or tool:mcp_tool_input_ratio:1h > 0.5 > 3 * tool:mcp_tool_input_ratio:past_day
          )
          and sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Calls of {{ $labels.tool }} on {{ $labels.server }} ask for input {{ $value | printf "%.2f" }} times each
          runbook_url: docs/runbooks.md#mcptoolinputratiohigh
      - alert: McpAgentLooping
        expr: sum by (namespace, server, tool) ((last_over_time(mcp_tool_loops_total[15m]) unless last_over_time(mcp_tool_loops_total[1h] offset 15m)) or increase(mcp_tool_loops_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: An agent keeps making the same call of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: docs/runbooks.md#mcpagentlooping
      - alert: McpWorkAbandoned
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_abandoned_total{reason!="unobserved"}[1h])) / (sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) > 0), 1) > 0.2
          and sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Clients abandon {{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: docs/runbooks.md#mcpworkabandoned
      - alert: McpErrorBudgetBurnFast
        expr: |-
          sum_over_time(server:mcp_failed:increase5m[1h]) / (sum_over_time(server:mcp_budgeted:increase5m[1h]) > 0) > 14.4 * (1 - 0.99)
          and sum_over_time(server:mcp_failed:increase5m[5m]) / (sum_over_time(server:mcp_budgeted:increase5m[5m]) > 0) > 14.4 * (1 - 0.99)
          and sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[1h])) >= 20
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.server }} failed {{ $value | humanizePercentage }} of its calls in 1h'
          runbook_url: docs/runbooks.md#mcperrorbudgetburnfast
      - alert: McpErrorBudgetBurnSlow
        expr: |-
          sum_over_time(server:mcp_failed:increase5m[6h]) / (sum_over_time(server:mcp_budgeted:increase5m[6h]) > 0) > 6 * (1 - 0.99)
          and sum_over_time(server:mcp_failed:increase5m[30m]) / (sum_over_time(server:mcp_budgeted:increase5m[30m]) > 0) > 6 * (1 - 0.99)
          and sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[6h])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} failed {{ $value | humanizePercentage }} of its calls in 6h'
          runbook_url: docs/runbooks.md#mcperrorbudgetburnslow
      - alert: McpToolFailing
        expr: |-
          (
            clamp_max(sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[5m])) / (sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) > 0), 1) > 0.9 and sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) >= 20
            or (clamp_max(sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[1h])) / (sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[1h])) > 0), 1) > 0.9 and sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[1h])) >= 20 unless sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="success", reason!="not_inspected"}[15m])) > 0)
          )
          unless (tool:mcp_tool_declined_ratio:past_day > 0.5 and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="declined", reason!="not_inspected"}[15m])) > 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }} do not succeed'
          runbook_url: docs/runbooks.md#mcptoolfailing
      - alert: McpDependencyFailing
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason=~"dependency_failed|dependency_timeout", reason!="not_inspected"}[5m])) / (sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[5m])) > 0), 1) > 0.1
          and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[5m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Something that {{ $labels.tool }} on {{ $labels.server }} depends on fails {{ $value | humanizePercentage }} of its calls
          runbook_url: docs/runbooks.md#mcpdependencyfailing
      - alert: McpCallersGiveUp
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason=~"client_cancelled|client_disconnected|stream_closed", reason!="not_inspected"}[15m])) / (sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[15m])) > 0), 1) > 0.2
          and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[15m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Callers give up on {{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: docs/runbooks.md#mcpcallersgiveup
      - alert: McpToolSlow
        expr: |-
          histogram_quantile(0.95, sum by (namespace, server, tool, le) (rate(mcp_tool_server_seconds_bucket{task="false"}[5m]))) > 10
          and sum by (namespace, server, tool) (increase(mcp_tool_server_seconds_count{task="false"}[5m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} takes {{ $value | humanizeDuration }} at the 95th percentile'
          runbook_url: docs/runbooks.md#mcptoolslow
      - alert: McpUnknownOutcomes
        expr: sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="unknown", reason!="not_inspected"}[15m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} calls of {{ $labels.tool }} on {{ $labels.server }} may or may not have run'
          runbook_url: docs/runbooks.md#mcpunknownoutcomes
      - alert: McpWaitStuck
        expr: |-
          max by (namespace, server, tool) (mcp_tool_oldest_wait_seconds) > 1800
          unless on (namespace, server) sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[1h])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A call of {{ $labels.tool }} on {{ $labels.server }} has waited {{ $value | humanizeDuration }} for input
          runbook_url: docs/runbooks.md#mcpwaitstuck
      - alert: McpWorkStalled
        expr: |-
          sum by (namespace, server, tool) (mcp_tool_open_calls{state!="input_required", tool!="_other"}) > 0
          unless sum by (namespace, server, tool) (increase(mcp_tool_finished_total[5m])) > 0
          unless on (namespace, server) sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[1h])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} has {{ $value | printf "%.0f" }} calls in progress and finishes none'
          runbook_url: docs/runbooks.md#mcpworkstalled
      - alert: McpServerDown
        expr: |-
          count by (namespace, server) (sum by (namespace, server, instance) (increase(mcp_sidecar_upstream_errors_total[2m])) > 0)
            >= count by (namespace, server) (mcp_sidecar_build_info)
          unless sum by (namespace, server) (increase(mcp_requests_total{outcome=~"success|declined|tool_error|invalid_input"}[2m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No sidecar of {{ $labels.server }} can reach its server
          runbook_url: docs/runbooks.md#mcpserverdown
      - alert: McpSidecarDown
        expr: group by (namespace, server, instance) (last_over_time(mcp_sidecar_build_info[6h]) and on (job, instance) up == 0)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape the sidecar of {{ $labels.server }} at {{ $labels.instance }}
          runbook_url: docs/runbooks.md#mcpsidecardown
      - alert: McpTelemetryDropped
        expr: sum by (namespace, server, sink) (increase(mcp_sidecar_dropped_total{sink!="hub"}[15m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.sink }} sink of {{ $labels.server }} dropped {{ $value | printf "%.0f" }} records
          runbook_url: docs/runbooks.md#mcptelemetrydropped
      - alert: McpRequestsUnread
        expr: sum by (namespace, server, reason) ((last_over_time(mcp_sidecar_unread_total[15m]) unless last_over_time(mcp_sidecar_unread_total[1h] offset 15m)) or increase(mcp_sidecar_unread_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} got {{ $value | printf "%.0f" }} requests that the sidecar could not read for sure ({{ $labels.reason }})'
          runbook_url: docs/runbooks.md#mcprequestsunread
      - alert: McpHubLagging
        expr: max by (namespace, server, instance) (mcp_sidecar_hub_lag_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The hub is {{ $value | humanizeDuration }} behind {{ $labels.server }} at {{ $labels.instance }}
          runbook_url: docs/runbooks.md#mcphublagging
      - alert: McpHubRecordsLost
        expr: sum by (namespace, server) ((last_over_time(mcp_sidecar_dropped_total{sink="hub"}[15m]) unless last_over_time(mcp_sidecar_dropped_total{sink="hub"}[1h] offset 15m)) or increase(mcp_sidecar_dropped_total{sink="hub"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} records of {{ $labels.server }} will never reach the hub'
          runbook_url: docs/runbooks.md#mcphubrecordslost
      - alert: McpInstanceSilent
        expr: max by (namespace, server) (mcp_sidecar_hub_instances{state="silent"}) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: '{{ $value | printf "%.0f" }} sidecars of {{ $labels.server }} went silent without stopping'
          runbook_url: docs/runbooks.md#mcpinstancesilent
      - alert: McpCallsUncorrelated
        expr: sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[15m])) >= 20
        for: 5m
        labels:
          severity: info
        annotations:
          summary: '{{ $value | printf "%.0f" }} events of {{ $labels.server }} could not be joined to their calls'
          runbook_url: docs/runbooks.md#mcpcallsuncorrelated
      - alert: McpToolBreakingChange
        expr: time() - max by (namespace, server, tool) (last_over_time(mcp_tool_last_change_timestamp_seconds{breaking="true"}[1h])) < 3600
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} changed in a way that breaks its callers'
          runbook_url: docs/runbooks.md#mcptoolbreakingchange
      - alert: McpCompatFinding
        expr: sum by (namespace, server, kind, client) ((last_over_time(mcp_compat_findings_total{kind!="agent_loop"}[1h]) unless last_over_time(mcp_compat_findings_total{kind!="agent_loop"}[1h] offset 1h)) or increase(mcp_compat_findings_total{kind!="agent_loop"}[1h])) > 0
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.kind }} between {{ $labels.client }} and {{ $labels.server }}'
          runbook_url: docs/runbooks.md#mcpcompatfinding
  - name: mcp-sidecar-history
    interval: 2m
    rules:
      - record: tool:mcp_tool_invalid_input_ratio:past_day
        expr: sum_over_time(tool:mcp_invalid:increase5m[1d] offset 1h) / (sum_over_time(tool:mcp_judged:increase5m[1d] offset 1h) > 0)
      - record: tool:mcp_tool_input_ratio:past_day
        expr: sum_over_time(tool:mcp_input_required:increase5m[1d] offset 1h) / (sum_over_time(tool:mcp_started:increase5m[1d] offset 1h) > 0)
      - record: tool:mcp_tool_declined_ratio:past_day
        expr: sum_over_time(tool:mcp_declined:increase5m[1d] offset 1h) / (sum_over_time(tool:mcp_ended:increase5m[1d] offset 1h) > 0)
      - alert: McpToolChanged
        expr: |-
          group by (namespace, server, tool) (
            count_values by (namespace, server, tool) ("hash", mcp_tool_definition_hash)
            unless count_values by (namespace, server, tool) ("hash", last_over_time(mcp_tool_definition_hash[1d] offset 30m))
          )
          and on (namespace, server, tool) last_over_time(mcp_tool_definition_hash[1d] offset 30m)
          unless time() - max by (namespace, server, tool) (last_over_time(mcp_tool_last_change_timestamp_seconds{breaking="true"}[1h])) < 3600
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} has a new definition'
          runbook_url: docs/runbooks.md#mcptoolchanged
