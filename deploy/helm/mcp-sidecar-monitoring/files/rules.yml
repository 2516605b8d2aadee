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
        expr: sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"${failedOutcomes}", reason!="not_inspected"}[5m]))
      - record: server:mcp_budgeted:increase5m
        expr: sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|${failedOutcomes}", reason!="not_inspected"}[5m]))
      - alert: McpInvalidInputHigh
        expr: |-
          tool:mcp_tool_invalid_input_ratio:5m > ${invalidInputRatio}
          and tool:mcp_judged:increase5m >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} rejects {{ $value | humanizePercentage }} of its calls for invalid input'
          runbook_url: ${runbookUrl}#mcpinvalidinputhigh
      - alert: McpInvalidInputRising
        expr: |-
          tool:mcp_tool_invalid_input_ratio:5m > ${riseFloor} <= ${invalidInputRatio}
          and tool:mcp_tool_invalid_input_ratio:5m > ${riseFactor} * tool:mcp_tool_invalid_input_ratio:past_day
          and tool:mcp_judged:increase5m >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} rejects {{ $value | humanizePercentage }} of its calls for invalid input, well above its past day'
          runbook_url: ${runbookUrl}#mcpinvalidinputrising
      - alert: McpDenialsHigh
        expr: |-
          clamp_max(sum by (namespace, server) (increase(mcp_tool_rejected_total{outcome="denied"}[5m])) / (sum by (namespace, server) (increase(mcp_tool_started_total[5m])) > 0), 1) > ${deniedRatio}
            and sum by (namespace, server) (increase(mcp_tool_started_total[5m])) >= ${minCalls}
          or clamp_max(sum by (namespace, server) (increase(mcp_requests_total{outcome="denied"}[5m])) / (sum by (namespace, server) (increase(mcp_requests_total[5m])) > 0), 1) > ${refusedRequestRatio}
            and sum by (namespace, server) (increase(mcp_requests_total[5m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} refuses {{ $value | humanizePercentage }} of its traffic as unauthenticated or forbidden'
          runbook_url: ${runbookUrl}#mcpdenialshigh
      - alert: McpProtocolRejectionsHigh
        expr: |-
          clamp_max(sum by (namespace, server) (increase(mcp_tool_rejected_total{outcome="protocol_error"}[5m])) / (sum by (namespace, server) (increase(mcp_tool_started_total[5m])) > 0), 1) > ${protocolErrorRatio}
            and sum by (namespace, server) (increase(mcp_tool_started_total[5m])) >= ${minCalls}
          or clamp_max(sum by (namespace, server) (increase(mcp_requests_total{outcome="protocol_error"}[5m])) / (sum by (namespace, server) (increase(mcp_requests_total[5m])) > 0), 1) > ${refusedRequestRatio}
            and sum by (namespace, server) (increase(mcp_requests_total[5m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} refuses {{ $value | humanizePercentage }} of its traffic for protocol errors'
          runbook_url: ${runbookUrl}#mcpprotocolrejectionshigh
      - alert: McpTaskInputRatioHigh
        expr: |-
          tool:mcp_task_input_ratio:1h > ${inputRatio}
          and sum by (namespace, server, tool) (increase(mcp_task_created_total[1h])) >= ${minTasks}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: Tasks of {{ $labels.tool }} on {{ $labels.server }} ask for input {{ $value | printf "%.2f" }} times each
          runbook_url: ${runbookUrl}#mcptaskinputratiohigh
      - alert: McpToolInputRatioHigh
        expr: |-
          (
            tool:mcp_tool_input_ratio:1h > ${inputRounds}
            or tool:mcp_tool_input_ratio:1h > ${inputRatio} > ${riseFactor} * tool:mcp_tool_input_ratio:past_day
          )
          and sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: Calls of {{ $labels.tool }} on {{ $labels.server }} ask for input {{ $value | printf "%.2f" }} times each
          runbook_url: ${runbookUrl}#mcptoolinputratiohigh
      - alert: McpAgentLooping
        expr: sum by (namespace, server, tool) ((last_over_time(mcp_tool_loops_total[15m]) unless last_over_time(mcp_tool_loops_total[1h] offset 15m)) or increase(mcp_tool_loops_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: An agent keeps making the same call of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: ${runbookUrl}#mcpagentlooping
      - alert: McpWorkAbandoned
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_abandoned_total{reason!="unobserved"}[1h])) / (sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) > 0), 1) > ${abandonedRatio}
          and sum by (namespace, server, tool) (increase(mcp_tool_started_total[1h])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: Clients abandon {{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: ${runbookUrl}#mcpworkabandoned
      - alert: McpErrorBudgetBurnFast
        expr: |-
          sum_over_time(server:mcp_failed:increase5m[1h]) / (sum_over_time(server:mcp_budgeted:increase5m[1h]) > 0) > 14.4 * (1 - ${successObjective})
          and sum_over_time(server:mcp_failed:increase5m[5m]) / (sum_over_time(server:mcp_budgeted:increase5m[5m]) > 0) > 14.4 * (1 - ${successObjective})
          and sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|${failedOutcomes}", reason!="not_inspected"}[1h])) >= ${minCalls}
        for: ${downFor}
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.server }} failed {{ $value | humanizePercentage }} of its calls in 1h'
          runbook_url: ${runbookUrl}#mcperrorbudgetburnfast
      - alert: McpErrorBudgetBurnSlow
        expr: |-
          sum_over_time(server:mcp_failed:increase5m[6h]) / (sum_over_time(server:mcp_budgeted:increase5m[6h]) > 0) > 6 * (1 - ${successObjective})
          and sum_over_time(server:mcp_failed:increase5m[30m]) / (sum_over_time(server:mcp_budgeted:increase5m[30m]) > 0) > 6 * (1 - ${successObjective})
          and sum by (namespace, server) (increase(mcp_tool_finished_total{outcome=~"success|${failedOutcomes}", reason!="not_inspected"}[6h])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} failed {{ $value | humanizePercentage }} of its calls in 6h'
          runbook_url: ${runbookUrl}#mcperrorbudgetburnslow
      - alert: McpToolFailing
        expr: |-
          (
            clamp_max(sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[5m])) / (sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) > 0), 1) > ${outageRatio} and sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) >= ${minCalls}
            or (clamp_max(sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[1h])) / (sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[1h])) > 0), 1) > ${outageRatio} and sum by (namespace, server, tool) (increase({tool!="_other", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[1h])) >= ${minCalls} unless sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="success", reason!="not_inspected"}[15m])) > 0)
          )
          unless (tool:mcp_tool_declined_ratio:past_day > 0.5 and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="declined", reason!="not_inspected"}[15m])) > 0)
        for: ${downFor}
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }} do not succeed'
          runbook_url: ${runbookUrl}#mcptoolfailing
      - alert: McpDependencyFailing
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason=~"dependency_failed|dependency_timeout", reason!="not_inspected"}[5m])) / (sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[5m])) > 0), 1) > ${dependencyRatio}
          and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[5m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: Something that {{ $labels.tool }} on {{ $labels.server }} depends on fails {{ $value | humanizePercentage }} of its calls
          runbook_url: ${runbookUrl}#mcpdependencyfailing
      - alert: McpCallersGiveUp
        expr: |-
          clamp_max(sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason=~"client_cancelled|client_disconnected|stream_closed", reason!="not_inspected"}[15m])) / (sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[15m])) > 0), 1) > ${cancelledRatio}
          and sum by (namespace, server, tool) (increase(mcp_tool_finished_total{reason!="not_inspected"}[15m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: Callers give up on {{ $value | humanizePercentage }} of the calls of {{ $labels.tool }} on {{ $labels.server }}
          runbook_url: ${runbookUrl}#mcpcallersgiveup
      - alert: McpToolSlow
        expr: |-
          histogram_quantile(0.95, sum by (namespace, server, tool, le) (rate(mcp_tool_server_seconds_bucket{task="false"}[5m]))) > ${latencySeconds}
          and sum by (namespace, server, tool) (increase(mcp_tool_server_seconds_count{task="false"}[5m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} takes {{ $value | humanizeDuration }} at the 95th percentile'
          runbook_url: ${runbookUrl}#mcptoolslow
      - alert: McpUnknownOutcomes
        expr: sum by (namespace, server, tool) (increase(mcp_tool_finished_total{outcome="unknown", reason!="not_inspected"}[15m])) >= ${unknownOutcomes}
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} calls of {{ $labels.tool }} on {{ $labels.server }} may or may not have run'
          runbook_url: ${runbookUrl}#mcpunknownoutcomes
      - alert: McpWaitStuck
        expr: |-
          max by (namespace, server, tool) (mcp_tool_oldest_wait_seconds) > ${waitSeconds}
          unless on (namespace, server) sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[1h])) > 0
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: A call of {{ $labels.tool }} on {{ $labels.server }} has waited {{ $value | humanizeDuration }} for input
          runbook_url: ${runbookUrl}#mcpwaitstuck
      - alert: McpWorkStalled
        expr: |-
          sum by (namespace, server, tool) (mcp_tool_open_calls{state!="input_required", tool!="_other"}) > 0
          unless sum by (namespace, server, tool) (increase(mcp_tool_finished_total[5m])) > 0
          unless on (namespace, server) sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[1h])) > 0
        for: ${stalledFor}
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} has {{ $value | printf "%.0f" }} calls in progress and finishes none'
          runbook_url: ${runbookUrl}#mcpworkstalled
      - alert: McpServerDown
        expr: |-
          count by (namespace, server) (sum by (namespace, server, instance) (increase(mcp_sidecar_upstream_errors_total[2m])) > 0)
            >= count by (namespace, server) (mcp_sidecar_build_info)
          unless sum by (namespace, server) (increase(mcp_requests_total{outcome=~"success|declined|tool_error|invalid_input"}[2m])) > 0
        for: ${downFor}
        labels:
          severity: critical
        annotations:
          summary: No sidecar of {{ $labels.server }} can reach its server
          runbook_url: ${runbookUrl}#mcpserverdown
      - alert: McpSidecarDown
        expr: group by (namespace, server, instance) (last_over_time(mcp_sidecar_build_info[6h]) and on (job, instance) up == 0)
        for: ${downFor}
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot scrape the sidecar of {{ $labels.server }} at {{ $labels.instance }}
          runbook_url: ${runbookUrl}#mcpsidecardown
      - alert: McpTelemetryDropped
        expr: sum by (namespace, server, sink) (increase(mcp_sidecar_dropped_total{sink!="hub"}[15m])) > 0
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.sink }} sink of {{ $labels.server }} dropped {{ $value | printf "%.0f" }} records
          runbook_url: ${runbookUrl}#mcptelemetrydropped
      - alert: McpRequestsUnread
        expr: sum by (namespace, server, reason) ((last_over_time(mcp_sidecar_unread_total[15m]) unless last_over_time(mcp_sidecar_unread_total[1h] offset 15m)) or increase(mcp_sidecar_unread_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.server }} got {{ $value | printf "%.0f" }} requests that the sidecar could not read for sure ({{ $labels.reason }})'
          runbook_url: ${runbookUrl}#mcprequestsunread
      - alert: McpHubLagging
        expr: max by (namespace, server, instance) (mcp_sidecar_hub_lag_seconds) > ${shippingLagSeconds}
        for: ${sustain}
        labels:
          severity: warning
        annotations:
          summary: The hub is {{ $value | humanizeDuration }} behind {{ $labels.server }} at {{ $labels.instance }}
          runbook_url: ${runbookUrl}#mcphublagging
      - alert: McpHubRecordsLost
        expr: sum by (namespace, server) ((last_over_time(mcp_sidecar_dropped_total{sink="hub"}[15m]) unless last_over_time(mcp_sidecar_dropped_total{sink="hub"}[1h] offset 15m)) or increase(mcp_sidecar_dropped_total{sink="hub"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | printf "%.0f" }} records of {{ $labels.server }} will never reach the hub'
          runbook_url: ${runbookUrl}#mcphubrecordslost
      - alert: McpInstanceSilent
        expr: max by (namespace, server) (mcp_sidecar_hub_instances{state="silent"}) > 0
        for: ${sustain}
        labels:
          severity: info
        annotations:
          summary: '{{ $value | printf "%.0f" }} sidecars of {{ $labels.server }} went silent without stopping'
          runbook_url: ${runbookUrl}#mcpinstancesilent
      - alert: McpCallsUncorrelated
        expr: sum by (namespace, server) (increase(mcp_sidecar_uncorrelated_total[15m])) >= ${minCalls}
        for: ${sustain}
        labels:
          severity: info
        annotations:
          summary: '{{ $value | printf "%.0f" }} events of {{ $labels.server }} could not be joined to their calls'
          runbook_url: ${runbookUrl}#mcpcallsuncorrelated
      - alert: McpToolBreakingChange
        expr: time() - max by (namespace, server, tool) (last_over_time(mcp_tool_last_change_timestamp_seconds{breaking="true"}[1h])) < 3600
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.tool }} on {{ $labels.server }} changed in a way that breaks its callers'
          runbook_url: ${runbookUrl}#mcptoolbreakingchange
      - alert: McpCompatFinding
        expr: sum by (namespace, server, kind, client) ((last_over_time(mcp_compat_findings_total{kind!="agent_loop"}[1h]) unless last_over_time(mcp_compat_findings_total{kind!="agent_loop"}[1h] offset 1h)) or increase(mcp_compat_findings_total{kind!="agent_loop"}[1h])) > 0
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.kind }} between {{ $labels.client }} and {{ $labels.server }}'
          runbook_url: ${runbookUrl}#mcpcompatfinding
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
          runbook_url: ${runbookUrl}#mcptoolchanged
