"""`inject` and `inject --undo` over a set of resources, with an account of what the user must still do."""

from dataclasses import replace

from mcp_sidecar.inject import container, pod_monitors, pods, review, services, store_volume
from mcp_sidecar.inject.options import Options
from mcp_sidecar.inject.pods import Injection
from mcp_sidecar.inject.resources import Resource, dig
from mcp_sidecar.inject.review import Report
from mcp_sidecar.inject.workloads import Server, Workload, find_server, workloads_in
from mcp_sidecar.model.errors import UsageError


def inject(resources: list[Resource], options: Options) -> Report:
    report = Report()
    workloads = workloads_in(resources)
    if not workloads:
        kinds = list(dict.fromkeys(f"{each.kind} ({each.data.get('apiVersion')})" for each in resources))
        raise UsageError(
            "there is no Deployment, StatefulSet, DaemonSet, ReplicaSet, Rollout or Pod in the input"
            + (f", which has {', '.join(kinds[:10])}" if kinds else "")
        )
    chosen = _choose(workloads, options.workloads)
    fresh = [workload for workload in chosen if not workload.resource.record(Injection)]
    injected = [(workload, _inject_pod(workload, resources, options)) for workload in chosen]
    for workload, injection in injected:
        review.addresses(workload, injection, report)
        _route(workload, injection, resources, workloads, options.repoint, workload in fresh, report)
        if options.pod_monitor or options.pod_monitor_labels:
            review.pod_monitor(pod_monitors.write(workload, resources, dict(options.pod_monitor_labels)), report)
        elif workload in fresh:
            report.notes.append("If the cluster has the Prometheus Operator, --pod-monitor has the metrics scraped.")
        review.network_policies(workload, injection, resources, report)
        review.pod(workload, injection, report)
    return report


def undo(resources: list[Resource], names: tuple[str, ...]) -> Report:
    report = Report()
    workloads = workloads_in(resources)
    for workload in _named(workloads, names) if names else workloads:
        if injection := workload.resource.record(Injection):
            pods.remove(workload, injection)
            report.notes.append(f"{workload}: the sidecar is removed.")
            if monitor := pod_monitors.monitor_of(workload, resources):
                monitor.is_deleted = True
                report.notes.append(f"{monitor} is removed here. `kubectl apply` will leave it: delete it yourself.")
            selecting = services.services_of(workload, resources)
            for service in selecting:
                if services.restore(service, injection):
                    report.notes.append(f"{service} leads to port {injection.port} again.")
                elif services.ports_to(service, injection.proxy_port):
                    report.warnings.append(f"{service} targets the sidecar's port: set `targetPort: {injection.port}`.")
            if not selecting and not injection.port_name:
                report.warnings.append(
                    f"{workload}: no Service here selects it. One that was repointed would lose its pods: "
                    "give its file too."
                )
    if not report.notes:
        report.notes.append("No workload here has an injected sidecar.")
    return report


def _choose(workloads: list[Workload], names: tuple[str, ...]) -> list[Workload]:
    if names:
        return _named(workloads, names)
    if len(workloads) == 1:
        return workloads
    if injected := [workload for workload in workloads if workload.resource.record(Injection)]:
        return injected
    # Guessing could put an HTTP proxy in front of a database.
    raise UsageError(f"which of {_listed(workloads)} is an MCP server? Name each with --workload")


def _named(workloads: list[Workload], names: tuple[str, ...]) -> list[Workload]:
    def matches(workload: Workload, name: str) -> bool:
        return name.lower() in (workload.name, f"{workload.kind.lower()}/{workload.name}")

    for name in names:
        if not any(matches(workload, name) for workload in workloads):
            raise UsageError(f"there is no workload {name} in the input: it has {_listed(workloads) or 'none'}")
    return [workload for workload in workloads if any(matches(workload, name) for name in names)]


def _listed(workloads: list[Workload]) -> str:
    return ", ".join(workload.name for workload in workloads[:10]) + ", ..." * (len(workloads) > 10)


def _inject_pod(workload: Workload, resources: list[Resource], options: Options) -> Injection:
    injection = workload.resource.record(Injection)
    if injection is None:
        if not options.image:
            raise UsageError("give --image: build it from the checkout's Dockerfile and push it to your registry")
        selecting = services.services_of(workload, resources)
        server = find_server(workload, selecting, options.port, options.container)
        if options.loopback is None and _is_behind_gateway(workload, server, resources):
            options = replace(options, loopback=True)
        injection = pods.add(workload, server)
    elif options.port not in (None, str(injection.port), injection.port_name):
        raise UsageError(f"{workload} has the sidecar in front of port {injection.port}: run --undo to change that")
    pods.configure(workload, injection, options)
    pods.name_release(workload, workload.revision_label(resources))
    shares_state = container.has(pods.sidecar_of(workload), "redis_url")
    if workload.is_replicated(resources) and not (shares_state or injection.no_redis):
        raise UsageError(
            f"{workload} runs more than one pod, and a call may go on at any of them: "
            "give --redis-url or --redis-secret to keep its chain whole, or --no-redis"
        )
    if workload.is_replicated(resources) and store_volume.is_claimed(workload):
        raise UsageError(f"{workload} runs more than one pod, and they cannot share a store: omit --store-claim")
    return injection


def _is_behind_gateway(workload: Workload, server: Server, resources: list[Resource]) -> bool:
    """Whether Services lead only to another container in the pod, which then reaches the server over loopback."""
    targets = (server.port, server.port_name or server.port)
    selecting = services.services_of(workload, resources)
    is_exposed = any(services.ports_to(service, target) for service in selecting for target in targets)
    return not is_exposed and bool(services.gateway_container(workload, server.container, resources))


def _route(
    workload: Workload,
    injection: Injection,
    resources: list[Resource],
    workloads: list[Workload],
    repoint: bool,
    fresh: bool,
    report: Report,
) -> None:
    targets = (injection.port, injection.proxy_port, injection.proxy_port_name)
    selecting = services.services_of(workload, resources)
    routed = [service for service in selecting if any(services.ports_to(service, target) for target in targets)]
    if not routed:
        review.missing_service(workload, injection, resources, report)
    for service in routed:
        if dig(service.data, "spec", "clusterIP") == "None":
            report.notes.append(
                f"{service} is headless, so its clients choose the port: they must use {injection.proxy_port}."
            )
            continue
        if repoint and services.ports_to(service, injection.port):
            services.repoint(service, injection, workloads)
            if fresh:
                report.notes.append(
                    f"{service} cannot reach running pods without a sidecar: this suits a first install."
                )
        review.service(service, injection, report)
