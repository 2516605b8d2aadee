"""What the user is told about an injected workload. Nothing here changes a manifest."""

from dataclasses import dataclass, field

from mcp_sidecar.inject import container, pods, policies, services, store_volume
from mcp_sidecar.inject.pods import Injection
from mcp_sidecar.inject.resources import Resource, dig
from mcp_sidecar.inject.workloads import Workload


@dataclass
class Report:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # calls would be cut off, or would never pass the sidecar


def addresses(workload: Workload, injection: Injection, report: Report) -> None:
    if not pods.uses_loopback(workload):
        where = "at the pod's address. If the server listens only on loopback, give --loopback."
    elif injection.loopback:
        where = "over loopback, so every caller looks local to the server."
    else:  # injected by an earlier version
        where = "over loopback. Unless the server listens only there, give --no-loopback."
    report.notes.append(
        f"{workload}: the sidecar listens on {injection.proxy_port}, "
        f"and reaches port {injection.port} of the container {injection.container} {where}"
    )


def service(resource: Resource, injection: Injection, report: Report) -> None:
    if services.ports_to(resource, injection.port):
        report.notes.append(
            f"{resource} targets port {injection.port} by number, so calls do not pass the sidecar yet. "
            "Apply this, wait for the rollout, then run `inject --repoint` on the result and apply that."
        )
    elif services.ports_to(resource, injection.proxy_port_name):
        report.notes.append(
            f"{resource} leads to the sidecar by the port name {injection.proxy_port_name}. Istio before 1.28.5 and "
            "the AWS Load Balancer Controller before 2.13.4 do not find a name on a native sidecar: "
            f"with those, set `targetPort: {injection.port}` first, and use --repoint after the rollout."
        )
    else:
        report.notes.append(f"{resource} leads to the sidecar, on port {injection.proxy_port}.")


def missing_service(workload: Workload, injection: Injection, resources: list[Resource], report: Report) -> None:
    missing = f"{workload}: no Service here leads to port {injection.port}."
    if gateway := services.gateway_container(workload, injection.container, resources):
        # Repointing the Service would lead callers past what may be an authenticating proxy.
        report.warnings.append(
            f"{missing} If calls come through the container {gateway}, leave the Service as it is "
            f"and point {gateway} at 127.0.0.1:{injection.proxy_port}."
        )
    elif injection.port_name:
        report.notes.append(
            f"{missing} One with `targetPort: {injection.port_name}` reaches the sidecar; "
            f"one with `targetPort: {injection.port}` does not."
        )
    else:
        report.warnings.append(
            f"{missing} Give its file too, or set `targetPort: {injection.proxy_port}` after the rollout."
        )


def pod_monitor(monitor: Resource, report: Report) -> None:
    if not monitor.metadata().labels:
        report.notes.append(
            f"{monitor} has no labels, so a default kube-prometheus-stack ignores it. Give --pod-monitor-label "
            "for each label that this prints: kubectl get prometheus -A -o jsonpath='{..podMonitorSelector}'"
        )


def network_policies(workload: Workload, injection: Injection, resources: list[Resource], report: Report) -> None:
    for policy in policies.naming_old_port(workload, injection, resources):
        report.warnings.append(
            f"{policy} names port {injection.port}, but calls to {workload} will arrive on {injection.proxy_port}. "
            "Add that port beside it before you apply this."
        )
    for policy in policies.relying_on_name(workload, injection, resources):
        report.notes.append(
            f"{policy} admits the port {injection.proxy_port_name} by name, and not every network plugin finds a name "
            f"on a native sidecar: add {injection.proxy_port} beside it."
        )
    if isolating := policies.isolating(workload, resources):
        report.notes.append(
            f"{workload} is under {', '.join(map(str, isolating))}: let Prometheus in on port {injection.admin_port}, "
            "and let the sidecar out to any collector, hub or Redis."
        )


def pod(workload: Workload, injection: Injection, report: Report) -> None:
    if injection.own_pre_stop:
        report.notes.append(
            f"{workload}: {injection.container} keeps its own preStop hook. Calls are drained only while that runs."
        )
    if any(port.host_port and port.container_port == injection.port for _, port in workload.ports()):
        report.warnings.append(f"{workload}: calls to its hostPort do not pass the sidecar.")
    if workload.pod.get("hostNetwork"):
        ports = ", ".join(map(str, injection.sidecar_ports))
        report.notes.append(f"{workload} is on the host's network: ports {ports} must be free on each node.")
    if not container.has(pods.sidecar_of(workload), "key"):
        report.notes.append(f"{workload}: without --secret, each pod makes its own audit key and the console is off.")
    if store_volume.is_claimed(workload):
        _claim(workload, report)


def _claim(workload: Workload, report: Report) -> None:
    if dig(workload.pod, "securityContext", "fsGroup") is None:
        report.notes.append(f"{workload} has no fsGroup: the claim must be writable by user {container.USER}.")
    if workload.kind == "Deployment" and dig(workload.resource.data, "spec", "strategy", "type") != "Recreate":
        report.notes.append(
            f"{workload} starts a new pod before it stops the old one. With a ReadWriteOnce claim, "
            "later rollouts hang when the two are on different nodes: set `strategy.type: Recreate`."
        )
