"""The PodMonitor that has the Prometheus Operator scrape one workload's sidecars."""

import copy

from mcp_sidecar.inject import container
from mcp_sidecar.inject.resources import Data, Resource, dig, ensure
from mcp_sidecar.inject.workloads import Workload


def monitor_of(workload: Workload, resources: list[Resource]) -> Resource | None:
    for resource in resources:
        is_ours = (resource.kind, resource.name) == ("PodMonitor", _name(workload))
        if is_ours and resource.shares_namespace(workload.resource):
            return resource
    return None


def write(workload: Workload, resources: list[Resource], labels: dict[str, str]) -> Resource:
    """Adds the monitor after its workload, or gives the labels to the one that is there."""
    monitor = monitor_of(workload, resources) or workload.resource.add_after(_build(workload))
    if labels:
        monitor.metadata()  # refuses malformed labels
        ensure(monitor.data, "metadata", "labels").update(labels)
    return monitor


def _name(workload: Workload) -> str:
    return f"{workload.name}-mcp-sidecar"


def _build(workload: Workload) -> Data:
    metadata = {"name": _name(workload)}
    if namespace := dig(workload.resource.data, "metadata", "namespace"):
        metadata["namespace"] = namespace
    selector = dig(workload.resource.data, "spec", "selector") or {"matchLabels": workload.labels}
    job = {"action": "replace", "targetLabel": "job", "replacement": "mcp-sidecar"}
    return {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PodMonitor",
        "metadata": metadata,
        "spec": {
            "selector": copy.deepcopy(selector),
            # The Argo Rollouts analysis tells the canary's pods by this label.
            "podTargetLabels": ["rollouts-pod-template-hash"],
            "podMetricsEndpoints": [{"port": container.ADMIN_PORT_NAME, "interval": "15s", "relabelings": [job]}],
        },
    }
