"""Finds the policies that name the server's port and not the sidecar's. They are reported, never changed."""

import json
import re

from mcp_sidecar.inject import shapes
from mcp_sidecar.inject.pods import Injection
from mcp_sidecar.inject.resources import Resource, dig
from mcp_sidecar.inject.workloads import Workload, is_tcp

_NETWORK_POLICY = ("networking.k8s.io", "NetworkPolicy")
_OTHER_POLICY_GROUPS = ("security.istio.io", "cilium.io", "projectcalico.org", "policy.linkerd.io", "policy.networking")


def naming_old_port(workload: Workload, injection: Injection, resources: list[Resource]) -> list[Resource]:
    return [
        policy
        for policy in resources
        if (
            _blocks_sidecar(policy, workload, injection)
            if (policy.group, policy.kind) == _NETWORK_POLICY
            else _mentions_only_old_port(policy, workload, injection)
        )
    ]


def isolating(workload: Workload, resources: list[Resource]) -> list[Resource]:
    return [each for each in resources if (each.group, each.kind) == _NETWORK_POLICY and _applies_to(each, workload)]


def _applies_to(policy: Resource, workload: Workload) -> bool:
    selector = policy.read(shapes.NetworkPolicySpec, "spec").pod_selector or shapes.Selector()
    return policy.shares_namespace(workload.resource) and selector.selects(workload.labels)


def relying_on_name(workload: Workload, injection: Injection, resources: list[Resource]) -> list[Resource]:
    """The NetworkPolicies that let calls reach the sidecar by its port's name alone."""
    number, name = injection.proxy_port, injection.proxy_port_name
    return [
        policy
        for policy in resources
        if (policy.group, policy.kind) == _NETWORK_POLICY
        and any(_admits(rule, number, name) and not _admits(rule, number, None) for rule in _rules(policy, workload))
    ]


def _rules(policy: Resource, workload: Workload) -> list[shapes.PolicyRule]:
    spec = policy.read(shapes.NetworkPolicySpec, "spec")
    # A client's egress rule is applied after the Service has chosen the pod's port, so it counts too.
    rules = [rule for rule in spec.egress or [] if _may_lead_to(rule, workload)]
    if _applies_to(policy, workload):
        rules += spec.ingress or []
    return rules


def _blocks_sidecar(policy: Resource, workload: Workload, injection: Injection) -> bool:
    return any(
        _admits(rule, injection.port, None) and not _admits(rule, injection.proxy_port, injection.proxy_port_name)
        for rule in _rules(policy, workload)
    )


def _may_lead_to(rule: shapes.PolicyRule, workload: Workload) -> bool:
    return not rule.to or any(
        not peer.ip_block and (peer.pod_selector or shapes.Selector()).selects(workload.labels) for peer in rule.to
    )


def _admits(rule: shapes.PolicyRule, number: int, name: str | None) -> bool:
    return not rule.ports or any(
        each.port <= number <= (each.end_port or each.port) if isinstance(each.port, int) else each.port in (None, name)
        for each in rule.ports
        if is_tcp(each.protocol)
    )


def _mentions_only_old_port(policy: Resource, workload: Workload, injection: Injection) -> bool:
    """Each mesh has selectors of its own, so any of its policies in the namespace that holds the number counts."""
    if not any(group in policy.group for group in _OTHER_POLICY_GROUPS):
        return False
    numbers = re.findall(r"(?<![\w./-])\d+(?![\w./-])", json.dumps(dig(policy.data, "spec")))
    only_old = str(injection.port) in numbers and str(injection.proxy_port) not in numbers
    return only_old and policy.shares_namespace(workload.resource)
