# Written by `python -m grafana.generate`, from grafana/canary.py.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: mcp-sidecar
spec:
  args:
    - name: server
    - name: namespace
    - name: canary-hash
    - name: prometheus
      value: http://prometheus-operated.monitoring.svc:9090
    - name: max-invalid-input-ratio
      value: "0.2"
    - name: max-task-input-ratio
      value: "0.5"
    - name: max-tool-input-ratio
      value: "0.5"
    - name: max-failed-ratio-rise
      value: "0.05"
    - name: max-unsuccessful-ratio-rise
      value: "0.2"
    - name: min-calls
      value: "20"
    - name: min-tasks
      value: "10"
  metrics:
    - name: invalid-input-ratio
      initialDelay: 2m
      interval: 1m
      count: 8
      failureLimit: 1
      inconclusiveLimit: 3
      successCondition: len(result) > 0 && result[0] <= {{args.max-invalid-input-ratio}}
      failureCondition: len(result) > 0 && result[0] > {{args.max-invalid-input-ratio}}
      provider:
        prometheus:
          address: '{{args.prometheus}}'
          query: |-
            clamp_max(sum(increase(mcp_tool_rejected_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome="invalid_input"}[5m])) / ((sum(increase(mcp_tool_started_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) - sum(increase(mcp_tool_rejected_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome!="invalid_input"}[5m]))) > 0), 1)
            and (sum(increase(mcp_tool_started_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) - sum(increase(mcp_tool_rejected_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome!="invalid_input"}[5m]))) >= {{args.min-calls}}
    - name: task-input-ratio
      initialDelay: 2m
      interval: 1m
      count: 8
      failureLimit: 1
      inconclusiveLimit: 3
      successCondition: len(result) > 0 && result[0] <= {{args.max-task-input-ratio}}
      failureCondition: len(result) > 0 && result[0] > {{args.max-task-input-ratio}}
      provider:
        prometheus:
          address: '{{args.prometheus}}'
          query: |-
            sum(increase(mcp_task_input_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) / (sum(increase(mcp_task_created_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) > 0)
              and sum(increase(mcp_task_created_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) >= {{args.min-tasks}}
            or 0 * (sum(increase(mcp_tool_started_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) >= {{args.min-calls}})
              unless sum(increase(mcp_task_created_total{namespace="{{args.namespace}}", server="{{args.server}}"}[1d])) > 0
    - name: tool-input-ratio
      initialDelay: 2m
      interval: 1m
      count: 8
      failureLimit: 1
      inconclusiveLimit: 3
      successCondition: len(result) > 0 && result[0] <= {{args.max-tool-input-ratio}}
      failureCondition: len(result) > 0 && result[0] > {{args.max-tool-input-ratio}}
      provider:
        prometheus:
          address: '{{args.prometheus}}'
          query: |-
            sum(increase(mcp_tool_input_required_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) / (sum(increase(mcp_tool_started_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) > 0)
            and sum(increase(mcp_tool_started_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}"}[5m])) >= {{args.min-calls}}
    - name: failed-ratio-rise
      initialDelay: 2m
      interval: 1m
      count: 8
      failureLimit: 1
      inconclusiveLimit: 3
      successCondition: len(result) > 0 && result[0] <= {{args.max-failed-ratio-rise}}
      failureCondition: len(result) > 0 && result[0] > {{args.max-failed-ratio-rise}}
      provider:
        prometheus:
          address: '{{args.prometheus}}'
          query: |-
            clamp_max(sum(increase(mcp_tool_finished_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome=~"tool_error|unavailable|unknown", reason!="not_inspected"}[5m])) / (sum(increase(mcp_tool_finished_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[5m])) > 0), 1)
            - (clamp_max(sum(increase(mcp_tool_finished_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash!="{{args.canary-hash}}", outcome=~"tool_error|unavailable|unknown", reason!="not_inspected"}[5m])) / (sum(increase(mcp_tool_finished_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash!="{{args.canary-hash}}", outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[5m])) > 0), 1) or vector(0))
            and sum(increase(mcp_tool_finished_total{namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", outcome=~"success|tool_error|unavailable|unknown", reason!="not_inspected"}[5m])) >= {{args.min-calls}}
    - name: unsuccessful-ratio-rise
      initialDelay: 2m
      interval: 1m
      count: 8
      failureLimit: 1
      inconclusiveLimit: 3
      successCondition: len(result) > 0 && result[0] <= {{args.max-unsuccessful-ratio-rise}}
      failureCondition: len(result) > 0 && result[0] > {{args.max-unsuccessful-ratio-rise}}
      provider:
        prometheus:
          address: '{{args.prometheus}}'
          query: |-
            clamp_max(sum(increase({namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[5m])) / (sum(increase({namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) > 0), 1)
            - (clamp_max(sum(increase({namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash!="{{args.canary-hash}}", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", outcome!="success", reason!="not_inspected"}[5m])) / (sum(increase({namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash!="{{args.canary-hash}}", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) > 0), 1) or vector(0))
            and sum(increase({namespace="{{args.namespace}}", server="{{args.server}}", rollouts_pod_template_hash="{{args.canary-hash}}", __name__=~"mcp_tool_finished_total|mcp_tool_rejected_total", reason!="not_inspected"}[5m])) >= {{args.min-calls}}
