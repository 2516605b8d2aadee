"""Points a Service's numeric `targetPort` at the sidecar, and back. A named one follows its name by itself."""

from mcp_sidecar.inject import container, shapes
from mcp_sidecar.inject.pods import Injection
from mcp_sidecar.inject.resources import Data, Resource, discard
from mcp_sidecar.inject.workloads import Workload, is_tcp
from mcp_sidecar.model.errors import UsageError

# By the Service's port: its former `targetPort`, if it had one.
Repointed = dict[int, int | None]


def services_of(workload: Workload, resources: list[Resource]) -> list[Resource]:
    return [each for each in resources if (each.group, each.kind) == ("", "Service") and workload.selected_by(each)]


def ports_to(service: Resource, target: int | str) -> list[Data]:
    ports = service.read(shapes.ServiceSpec, "spec").ports or []
    found = [index for index, port in enumerate(ports) if port.target == target and is_tcp(port.protocol)]
    return [service.data["spec"]["ports"][index] for index in found]


def gateway_container(workload: Workload, server: str, resources: list[Resource]) -> str | None:
    """A container beside the server that a Service leads to, other than for its metrics."""
    for owner, port in workload.ports():
        if owner not in (server, container.NAME) and "metrics" not in (port.name or ""):
            targets = (port.container_port, port.name or port.container_port)
            if any(ports_to(service, target) for target in targets for service in services_of(workload, resources)):
                return owner
    return None


def repoint(service: Resource, injection: Injection, workloads: list[Workload]) -> None:
    name = injection.proxy_port_name
    selected = [other for other in workloads if other.selected_by(service)]
    for other in selected:
        if other.number_of(name) is None:
            raise UsageError(
                f"{service} also selects {other}, which has no port {name} and would get no traffic: "
                "inject it too, with the same name for its port"
            )
    # Some meshes and load balancers do not find a name on a native sidecar, so a number is better where one fits all.
    one_number_fits = all(other.number_of(name) == injection.proxy_port for other in selected)
    service.metadata()  # refuses malformed annotations
    former = service.record(Repointed) or {}
    for port in ports_to(service, injection.port):
        former[port["port"]] = port.get("targetPort")
        port["targetPort"] = injection.proxy_port if one_number_fits else name
    service.keep_record(former)


def restore(service: Resource, injection: Injection) -> bool:
    """Whether there was anything to restore."""
    former = service.record(Repointed) or {}
    to_sidecar = ports_to(service, injection.proxy_port) + ports_to(service, injection.proxy_port_name)
    ports = [port for port in to_sidecar if port["port"] in former]
    for port in ports:
        port["targetPort"] = former.pop(port["port"])
        if port["targetPort"] is None:
            discard(port, "targetPort")
    if former:
        service.keep_record(former)
    elif ports:
        service.drop_record()
    return bool(ports)
