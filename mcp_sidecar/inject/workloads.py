"""Objects that run pods, and which of their ports is the MCP server's."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcp_sidecar.inject import shapes
from mcp_sidecar.inject.resources import Data, Resource, dig, discard, ensure
from mcp_sidecar.model.errors import UsageError

# The kinds with a pod template, and the pod label that each one's controller changes with every rollout.
_REVISION_LABELS = {
    ("apps", "Deployment"): "pod-template-hash",
    ("apps", "StatefulSet"): "controller-revision-hash",
    ("apps", "DaemonSet"): "controller-revision-hash",
    ("apps", "ReplicaSet"): None,
    ("argoproj.io", "Rollout"): "rollouts-pod-template-hash",
}
_HOOK_ANNOTATIONS = {"helm.sh/hook", "argocd.argoproj.io/hook"}
_NOT_PLAIN_HTTP = {"https", "tls", "http2", "h2c", "grpc", "kubernetes.io/h2c", "kubernetes.io/wss"}


class Workload:
    def __init__(self, resource: Resource, *path: str) -> None:
        self.resource = resource
        self._path = path
        self.name = resource.name
        self.kind = resource.kind
        if not resource.metadata().name:
            raise UsageError(f"{resource.place}: the {resource.kind} needs a `metadata.name`, which names the server")
        self.labels = resource.read(shapes.Metadata, *path, "metadata").labels or {}
        self.template: Data = dig(resource.data, *path)

    def __str__(self) -> str:
        return str(self.resource)

    @property
    def pod(self) -> Data:
        pod: Data = self.template["spec"]
        return pod

    def spec(self) -> shapes.PodSpec:
        return self.resource.read(shapes.PodSpec, *self._path, "spec")

    def revision_label(self, resources: list[Resource]) -> str | None:
        """The label of its pods that changes with every rollout."""
        for other in resources:
            # A Rollout can run pods from a Deployment's template. They then get the Rollout's label.
            if dig(other.data, "spec", "workloadRef", "name") == self.name and other.shares_namespace(self.resource):
                return _REVISION_LABELS.get((other.group, other.kind))
        return _REVISION_LABELS.get((self.resource.group, self.kind))

    def add_to_annotation(self, name: str, item: str) -> None:
        """For a pod annotation that holds a comma-separated list."""
        items = self._annotation_items(name)
        if item not in items:
            ensure(self.template, "metadata", "annotations")[name] = ",".join([*items, item])

    def remove_from_annotation(self, name: str, item: str) -> None:
        items = self._annotation_items(name)
        others = [each for each in items if each != item]
        if others == items:
            return
        if others:
            self.template["metadata"]["annotations"][name] = ",".join(others)
        else:
            discard(self.template, "metadata", "annotations", name)

    def _annotation_items(self, name: str) -> list[str]:
        listed = dig(self.template, "metadata", "annotations", name)
        return str(listed).split(",") if listed else []

    def ports(self) -> list[tuple[str, shapes.ContainerPort]]:
        """The pod's declared TCP ports, each with its container's name."""
        spec = self.spec()
        containers = spec.containers + (spec.init_containers or [])
        return [(each.name, port) for each in containers for port in each.ports or [] if is_tcp(port.protocol)]

    def number_of(self, port: int | str) -> int | None:
        if isinstance(port, int):
            return port
        return next((declared.container_port for _, declared in self.ports() if declared.name == port), None)

    def selected_by(self, service: Resource) -> bool:
        selector = service.read(shapes.ServiceSpec, "spec").selector
        return bool(selector and service.shares_namespace(self.resource) and selector.items() <= self.labels.items())

    def is_replicated(self, resources: list[Resource]) -> bool:
        scaled = any(
            dig(other.data, "spec", "scaleTargetRef", "name") == self.name
            and other.shares_namespace(self.resource)
            and 1 not in (dig(other.data, "spec", "maxReplicas"), dig(other.data, "spec", "maxReplicaCount"))
            for other in resources
        )
        replicas = dig(self.resource.data, "spec", "replicas")
        return scaled or self.kind == "DaemonSet" or replicas not in (None, 0, 1)


@dataclass(frozen=True)
class Server:
    container: str
    port: int
    port_name: str | None


def is_tcp(protocol: str | None) -> bool:
    return protocol in (None, "TCP")


def workloads_in(resources: list[Resource]) -> list[Workload]:
    found = []
    for resource in resources:
        if (resource.group, resource.kind) == ("", "Pod"):
            # A chart's test Pod often has the workload's labels, but it runs once and serves nothing.
            if _HOOK_ANNOTATIONS.isdisjoint(resource.metadata().annotations or {}):
                found.append(Workload(resource))
        # A Rollout with a `workloadRef` has no pods of its own.
        elif (resource.group, resource.kind) in _REVISION_LABELS and not dig(resource.data, "spec", "workloadRef"):
            found.append(Workload(resource, "spec", "template"))
    return found


def port_actions(container: Data) -> Iterator[Data]:
    """The probes and hooks that connect to a port."""
    probes = [container.get(name) for name in ("startupProbe", "readinessProbe", "livenessProbe")]
    for handler in probes + list((container.get("lifecycle") or {}).values()):
        for kind in ("httpGet", "tcpSocket"):
            if isinstance(action := dig(handler, kind), dict):
                yield action


def find_server(workload: Workload, services: list[Resource], port: str | None, container: str | None) -> Server:
    spec = workload.spec()
    names = [each.name for each in spec.containers]
    if container and container not in names:
        raise UsageError(f"{workload} has no container {container}: it has {', '.join(names)}")
    exposed = [
        each for service in services for each in service.read(shapes.ServiceSpec, "spec").ports or []
        if is_tcp(each.protocol)
    ]  # fmt: skip
    number = _given_port(workload, port) if port else _only_port(workload, exposed, container)
    owner, declared = next(((c, p) for c, p in workload.ports() if p.container_port == number), (None, None))
    owner = owner or container or (names[0] if len(names) == 1 else None)
    if owner not in names:
        raise UsageError(f"{workload}: which of {', '.join(names)} listens on {number}? Name it with --container")
    server = Server(owner, number, declared.name if declared else None)
    _require_plain_http(workload, server, exposed)
    return server


def _given_port(workload: Workload, port: str) -> int:
    number = workload.number_of(int(port) if port.isdecimal() else port)
    if not number or number > 65535:
        raise UsageError(f"{workload} has no port {port}: give --port a number, or the name of a container port")
    return number


def _only_port(workload: Workload, exposed: list[shapes.ServicePort], container: str | None) -> int:
    ports = workload.ports()
    unlikely = {
        port.container_port for owner, port in ports if "metrics" in (port.name or "") or container not in (None, owner)
    }
    targeted = {number for each in exposed if (number := workload.number_of(each.target))} - unlikely
    candidates = sorted(targeted or {port.container_port for _, port in ports} - unlikely)
    if len(candidates) != 1:
        found = f"has the ports {', '.join(map(str, candidates))}"
        found = found if candidates else "declares no port, and no Service here leads to one"
        raise UsageError(f"{workload} {found}: name the MCP server's with --port")
    return candidates[0]


def _require_plain_http(workload: Workload, server: Server, exposed: list[shapes.ServicePort]) -> None:
    signs = [server.port_name]
    signs += [each.app_protocol for each in exposed if workload.number_of(each.target) == server.port]
    for container in workload.pod["containers"]:
        actions = port_actions(container)
        signs += [each.get("scheme") for each in actions if each.get("port") in (server.port, server.port_name)]
    if sign := next((sign for sign in signs if str(sign).lower() in _NOT_PLAIN_HTTP), None):
        raise UsageError(
            f"{workload}: port {server.port} is marked {sign}, and the injected sidecar speaks plain HTTP/1.1; "
            "choose another with --port, or add the container yourself as in deploy/kustomize"
        )
