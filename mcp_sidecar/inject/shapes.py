"""The fields of Kubernetes objects that `inject` relies on, so that a malformed one gets a message."""

from typing import Any

from msgspec import Struct


class Shape(Struct, rename="camel"):
    pass


class Metadata(Shape):
    name: str | None = None
    labels: dict[str, Any] | None = None
    annotations: dict[str, Any] | None = None


class Named(Shape):
    name: str


class ContainerPort(Shape):
    container_port: int
    name: str | None = None
    protocol: str | None = None
    host_port: int | None = None


class Container(Shape):
    name: str
    ports: list[ContainerPort] | None = None
    env: list[Named] | None = None
    lifecycle: dict[str, Any] | None = None


class PodSpec(Shape):
    containers: list[Container]
    init_containers: list[Container] | None = None
    volumes: list[Named] | None = None
    termination_grace_period_seconds: int | None = None


class ServicePort(Shape):
    port: int
    target_port: int | str | None = None
    protocol: str | None = None
    app_protocol: str | None = None

    @property
    def target(self) -> int | str:
        return self.target_port or self.port


class ServiceSpec(Shape):
    selector: dict[str, Any] | None = None
    ports: list[ServicePort] | None = None


class Requirement(Shape):
    key: str
    operator: str
    values: list[Any] | None = None

    def holds(self, labels: dict[str, Any]) -> bool:
        present = self.key in labels
        listed = present and labels[self.key] in (self.values or [])
        return {"In": listed, "NotIn": not listed, "Exists": present}.get(self.operator, not present)


class Selector(Shape):
    match_labels: dict[str, Any] | None = None
    match_expressions: list[Requirement] | None = None

    def selects(self, labels: dict[str, Any]) -> bool:
        equal = (self.match_labels or {}).items() <= labels.items()
        return equal and all(requirement.holds(labels) for requirement in self.match_expressions or [])


class PolicyPort(Shape):
    port: int | str | None = None
    end_port: int | None = None
    protocol: str | None = None


class PolicyPeer(Shape):
    pod_selector: Selector | None = None
    ip_block: dict[str, Any] | None = None


class PolicyRule(Shape):
    ports: list[PolicyPort] | None = None
    to: list[PolicyPeer] | None = None


class NetworkPolicySpec(Shape):
    pod_selector: Selector | None = None
    ingress: list[PolicyRule] | None = None
    egress: list[PolicyRule] | None = None
