"""The Argo Rollouts analysis: the ratios of the canary's pods, and how much more they fail than the other pods."""

from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString as _quoted

from grafana.promql import Scope

_SERVER = 'namespace="{{args.namespace}}", server="{{args.server}}"'
_CANARY = Scope("", "5m", _SERVER + ', rollouts_pod_template_hash="{{args.canary-hash}}"')
_STABLE = Scope("", "5m", _SERVER + ', rollouts_pod_template_hash!="{{args.canary-hash}}"')
_ENOUGH_CALLS = f"{_CANARY.calls()} >= {{{{args.min-calls}}}}"


def _metric(name: str, limit: str, *query: str) -> dict[str, Any]:
    # An empty result meets neither condition, which Argo Rollouts calls inconclusive.
    return {
        "name": name,
        "initialDelay": "2m",
        "interval": "1m",
        "count": 8,
        "failureLimit": 1,
        "inconclusiveLimit": 3,
        "successCondition": f"len(result) > 0 && result[0] <= {{{{args.{limit}}}}}",
        "failureCondition": f"len(result) > 0 && result[0] > {{{{args.{limit}}}}}",
        "provider": {"prometheus": {"address": "{{args.prometheus}}", "query": "\n".join(query)}},
    }


def _rise(name: str, canary: str, stable: str, calls: str) -> dict[str, Any]:
    """A dependency that is down fails both sets of pods alike, and rolling back would not help."""
    return _metric(name, f"max-{name}", canary, f"- ({stable} or vector(0))", f"and {calls} >= {{{{args.min-calls}}}}")


TEMPLATE: dict[str, Any] = {
    "apiVersion": "argoproj.io/v1alpha1",
    "kind": "AnalysisTemplate",
    "metadata": {"name": "mcp-sidecar"},
    "spec": {
        "args": [
            {"name": "server"},
            {"name": "namespace"},
            {"name": "canary-hash"},
            {"name": "prometheus", "value": "http://prometheus-operated.monitoring.svc:9090"},
            {"name": "max-invalid-input-ratio", "value": _quoted("${invalidInputRatio}")},
            {"name": "max-task-input-ratio", "value": _quoted("${inputRatio}")},
            {"name": "max-tool-input-ratio", "value": _quoted("${inputRatio}")},
            {"name": "max-failed-ratio-rise", "value": _quoted("0.05")},
            {"name": "max-unsuccessful-ratio-rise", "value": _quoted("0.2")},
            {"name": "min-calls", "value": _quoted("${minCalls}")},
            {"name": "min-tasks", "value": _quoted("${minTasks}")},
        ],
        "metrics": [
            _metric(
                "invalid-input-ratio",
                "max-invalid-input-ratio",
                _CANARY.invalid_input_ratio(),
                f"and {_CANARY.judged()} >= {{{{args.min-calls}}}}",
            ),
            _metric(
                "task-input-ratio",
                "max-task-input-ratio",
                _CANARY.task_input_ratio(),
                f"  and {_CANARY.tasks()} >= {{{{args.min-tasks}}}}",
                # A server that makes no tasks, on any pod, would otherwise never pass.
                f"or 0 * ({_ENOUGH_CALLS})",
                f"  unless {Scope('', '1d', _SERVER).tasks()} > 0",
            ),
            _metric("tool-input-ratio", "max-tool-input-ratio", _CANARY.tool_input_ratio(), f"and {_ENOUGH_CALLS}"),
            _rise("failed-ratio-rise", _CANARY.failed_ratio(), _STABLE.failed_ratio(), _CANARY.budgeted()),
            _rise(
                "unsuccessful-ratio-rise", _CANARY.unsuccessful_ratio(), _STABLE.unsuccessful_ratio(), _CANARY.ended()
            ),
        ],
    },
}
