"""`inject` and `inject --undo` over a set of resources, with an account of what the user must still do."""

from dataclasses import dataclass, field

from mcp_sidecar.inject import container, pods, policies, services
from mcp_sidecar.inject.options import Options
from mcp_sidecar.inject.pods import Injection
from mcp_sidecar.inject.resources import Resource, dig
from mcp_sidecar.inject.workloads import Workload, find_server, workloads_in
from mcp_sidecar.model.errors import UsageError


@dataclass
class Report:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # calls would be cut off, or would never pass the sidecar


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
        report.notes.append(
            f"{workload}: the sidecar listens on {injection.proxy_port}, "
            f"in front of {injection.port} of the container {injection.container}."
        )
        _route(workload, injection, resources, workloads, options.repoint, workload in fresh, report)
        _review_policies(workload, injection, resources, report)
        _review_pod(workload, injection, resources, report)
    return report


def undo(resources: list[Resource], names: tuple[str, ...]) -> Report:
    report = Report()
    workloads = workloads_in(resources)
    for workload in _named(workloads, names) if names else workloads:
        if injection := workload.resource.record(Injection):
            pods.remove(workload, injection)
            report.notes.append(f"{workload}: the sidecar is removed.")
            selecting = services.services_of(workload, resources)
            for service in selecting:
                if services.restore(service, injection):
                    report.notes.append(f"{service} leads to port {injection.port} again.")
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
        return name.lower() in (workload.resource.name, f"{workload.resource.kind.lower()}/{workload.resource.name}")

    for name in names:
        if not any(matches(workload, name) for workload in workloads):
            raise UsageError(f"there is no workload {name} in the input: it has {_listed(workloads) or 'none'}")
    return [workload for workload in workloads if any(matches(workload, name) for name in names)]


def _listed(workloads: list[Workload]) -> str:
    return ", ".join(workload.resource.name for workload in workloads[:10]) + ", ..." * (len(workloads) > 10)


def _inject_pod(workload: Workload, resources: list[Resource], options: Options) -> Injection:
    injection = workload.resource.record(Injection)
    if injection is None:
        if not options.image:
            raise UsageError("give --image: build it from the checkout's Dockerfile and push it to your registry")
        selecting = services.services_of(workload, resources)
        injection = pods.add(workload, find_server(workload, selecting, options.port, options.container))
    elif options.port not in (None, str(injection.port), injection.port_name):
        raise UsageError(f"{workload} has the sidecar in front of port {injection.port}: run --undo to change that")
    pods.configure(workload, injection, options)
    shares_state = container.has(pods.sidecar_of(workload), "redis_url")
    if workload.is_replicated(resources) and not (shares_state or injection.no_redis):
        raise UsageError(
            f"{workload} runs more than one pod, and a call may go on at any of them: "
            "give --redis-url or --redis-secret to keep its chain whole, or --no-redis"
        )
    return injection


def _route(
    workload: Workload,
    injection: Injection,
    resources: list[Resource],
    workloads: list[Workload],
    repoint: bool,
    fresh: bool,
    report: Report,
) -> None:
    name = injection.proxy_port_name
    routed = False
    for service in services.services_of(workload, resources):
        numeric = services.ports_to(service, injection.port)
        if not numeric and not services.ports_to(service, name):
            continue
        if dig(service.data, "spec", "clusterIP") == "None":
            report.notes.append(
                f"{service} is headless, so its clients choose the port: they must use {injection.proxy_port}."
            )
        elif numeric and not repoint:
            report.notes.append(
                f"{service} targets port {injection.port} by number, so calls do not pass the sidecar yet. "
                "Apply this, wait for the rollout, then run `inject --repoint` on the result and apply that."
            )
        else:
            if numeric:
                services.repoint(service, injection, workloads)
            report.notes.append(f"{service} leads to the sidecar, by the port name {name}.")
            if numeric and fresh and not injection.port_name:
                report.notes.append(f"{service} drops running pods that have no sidecar: this suits a first install.")
        routed = True
    if not routed:
        unseen = f"{workload}: no Service here leads to port {injection.port}."
        if gate := services.other_container_served(workload, injection, resources):
            # Repointing the Service would lead callers past what may be an authenticating proxy.
            report.warnings.append(
                f"{unseen} If calls come through the container {gate}, leave the Service as it is "
                f"and point {gate} at 127.0.0.1:{injection.proxy_port}."
            )
        elif injection.port_name:
            report.notes.append(
                f"{unseen} One with `targetPort: {name}` reaches the sidecar; one with a number does not."
            )
        else:
            report.warnings.append(f"{unseen} Give its file too, or set `targetPort: {name}` after the rollout.")


def _review_policies(workload: Workload, injection: Injection, resources: list[Resource], report: Report) -> None:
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
            "and let the sidecar out to any collector or Redis."
        )


def _review_pod(workload: Workload, injection: Injection, resources: list[Resource], report: Report) -> None:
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
    if pods.store_is_claimed(workload):
        if dig(workload.pod, "securityContext", "fsGroup") is None:
            report.notes.append(f"{workload} has no fsGroup: the claim must be writable by user {container.USER}.")
        if workload.is_replicated(resources):
            raise UsageError(f"{workload} runs more than one pod, and they cannot share a store: omit --store-claim")
        if (
            workload.resource.kind == "Deployment"
            and dig(workload.resource.data, "spec", "strategy", "type") != "Recreate"
        ):
            report.notes.append(
                f"{workload} starts a new pod before it stops the old one. With a ReadWriteOnce claim, "
                "later rollouts hang when the two are on different nodes: set `strategy.type: Recreate`."
            )
