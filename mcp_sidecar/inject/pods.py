"""Puts the sidecar into a pod, changes its options, and takes it out."""

import itertools
import json
import math
import re
from typing import Any

from msgspec import Struct

from mcp_sidecar.inject import container, store_volume
from mcp_sidecar.inject.options import Options
from mcp_sidecar.inject.resources import Data, dig, discard, discard_named, ensure, named, put_named
from mcp_sidecar.inject.workloads import Server, Workload, port_actions
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings, values
from mcp_sidecar.settings.values import Address

FIRST_PORT = 19463  # far from 8080 and 9464, which servers use without declaring them
PROXY_PORT_NAME = "mcp-proxy"
UPSTREAM_PORT_NAME = "mcp-upstream"
FLUSH_SECONDS = 5
HUB_SECRET = "mcp-sidecar-hub-token"  # the hub's chart makes it
_DEFAULT_GRACE = 30
_GRACE = "terminationGracePeriodSeconds"
_ISTIO_EXCLUDED = "traffic.sidecar.istio.io/excludeInboundPorts"


class Injection(Struct, rename="camel", omit_defaults=True):
    """What was done to a workload. It is kept in an annotation, for later runs and for --undo."""

    container: str
    port: int
    sidecar_ports: tuple[int, int, int]  # MCP, admin, console
    port_name: str | None = None
    grace_period: int | None = None
    own_pre_stop: bool = False
    no_redis: bool = False
    loopback: bool = False  # the user said that the server listens there only

    @property
    def proxy_port(self) -> int:
        return self.sidecar_ports[0]

    @property
    def admin_port(self) -> int:
        return self.sidecar_ports[1]

    @property
    def proxy_port_name(self) -> str:
        return self.port_name or PROXY_PORT_NAME


def add(workload: Workload, server: Server) -> Injection:
    pod = workload.pod
    _require_free_names(workload, server)
    # A port may be named in an argument or a variable alone, so every number in the pod counts as taken.
    taken = {server.port, *map(int, re.findall(r"\b\d{5}\b", json.dumps(pod)))}
    free = (port for port in itertools.count(FIRST_PORT) if port not in taken)
    main = _container(workload, "containers", server.container)
    injection = Injection(
        container=server.container,
        port=server.port,
        sidecar_ports=(next(free), next(free), next(free)),
        port_name=server.port_name,
        grace_period=pod.get(_GRACE),
        own_pre_stop=bool(dig(main, "lifecycle", "preStop")),
    )
    if server.port_name:
        # A Service looks the name up in each pod, so old pods and new ones are both reachable during the rollout.
        _rename_port(main, server.port_name, UPSTREAM_PORT_NAME)

    port = {"name": injection.proxy_port_name, "containerPort": injection.proxy_port}
    sidecar = container.build(port, injection.admin_port)
    if dig(pod, "securityContext", "runAsUser") == 0:
        sidecar["securityContext"]["runAsUser"] = container.USER
    container.set_value(sidecar, "name", workload.name)
    container.set_value(sidecar, "upstream", f"127.0.0.1:{server.port}")
    _reach_server(sidecar, over_loopback=False)
    _bind(sidecar, injection, "0.0.0.0")
    # The server shares the pod's loopback, so without a token its tools could read the console.
    container.set_value(sidecar, "console", "off")
    put_named(pod, "initContainers", sidecar)
    _time_shutdown(workload, injection, int(Settings.drain_timeout))
    return injection


def configure(workload: Workload, injection: Injection, options: Options) -> None:
    sidecar = sidecar_of(workload)
    if options.image:
        sidecar["image"] = options.image
    if options.bind:
        _bind(sidecar, injection, options.bind)
    if options.loopback is not None:
        injection.loopback = options.loopback
        _reach_server(sidecar, options.loopback)
    if options.drain_seconds:
        _time_shutdown(workload, injection, options.drain_seconds)
    shipping_before = _shipping_seconds(sidecar)
    if options.hub or options.hub_secret:
        _ship_to_hub(workload, options)
    if options.secret:
        container.set_value(sidecar, "console", f"127.0.0.1:{injection.sidecar_ports[2]}")
        container.set_secret(sidecar, "key", options.secret, "key")
        container.set_secret(sidecar, "console_token", options.secret, "console-token")
    if options.redis_url:
        container.set_value(sidecar, "redis_url", options.redis_url)
    if options.redis_secret:
        container.set_secret(sidecar, "redis_url", options.redis_secret, "url")
    if options.no_redis:
        container.unset(sidecar, "redis_url")
    injection.no_redis = (options.no_redis or injection.no_redis) and not container.has(sidecar, "redis_url")
    if options.istio:
        workload.add_to_annotation(_ISTIO_EXCLUDED, str(injection.admin_port))
    for name, value in options.environment.items():
        put_named(sidecar, "env", {"name": name, "value": value})
    if longer := _shipping_seconds(sidecar) - shipping_before:
        workload.pod[_GRACE] = (workload.pod.get(_GRACE) or _DEFAULT_GRACE) + longer
    store_volume.configure(workload, sidecar, options.store_claim)
    workload.resource.keep_record(injection)


def name_release(workload: Workload, revision_label: str | None) -> None:
    """Not by the image's tag, which `kubectl set image` and kustomize change without running `inject`."""
    sidecar = sidecar_of(workload)
    if revision_label and not container.has(sidecar, "release"):
        container.set_field(sidecar, "release", f"metadata.labels['{revision_label}']")


def remove(workload: Workload, injection: Injection) -> None:
    main = _container(workload, "containers", injection.container)
    pod = workload.pod
    discard_named(pod, "initContainers", container.NAME)
    store_volume.remove(workload)
    if injection.port_name:
        _rename_port(main, UPSTREAM_PORT_NAME, injection.port_name)
    if not injection.own_pre_stop:
        discard(main, "lifecycle", "preStop")
    if injection.grace_period is None:
        discard(pod, _GRACE)
    else:
        pod[_GRACE] = injection.grace_period
    workload.remove_from_annotation(_ISTIO_EXCLUDED, str(injection.admin_port))
    workload.resource.drop_record()


def sidecar_of(workload: Workload) -> Data:
    return _container(workload, "initContainers", container.NAME)


def uses_loopback(workload: Workload) -> bool:
    return not container.has(sidecar_of(workload), "upstream_ip")


def _container(workload: Workload, key: str, name: str) -> Data:
    workload.spec()  # refuses a malformed pod
    found = named(workload.pod, key, name)
    if found is None:
        raise UsageError(f"{workload} was injected, but its container {name} is gone: give it that name again")
    return found


def _require_free_names(workload: Workload, server: Server) -> None:
    spec = workload.spec()
    if any(each.name == container.NAME for each in spec.containers + (spec.init_containers or [])):
        raise UsageError(f"{workload} has a container {container.NAME} that `inject` did not add: remove it first")
    new_port_name = UPSTREAM_PORT_NAME if server.port_name else PROXY_PORT_NAME
    ours = {container.ADMIN_PORT_NAME, new_port_name, store_volume.NAME}
    theirs = {port.name for _, port in workload.ports()} | {volume.name for volume in spec.volumes or []}
    if clash := sorted(name for name in ours if name in theirs):
        raise UsageError(f"{workload} has a port or volume named {clash[0]}, which the sidecar needs: rename it")


def _rename_port(main: Data, old: str, new: str) -> None:
    """Probes look a name up in their own container, so they follow it."""
    mentions: list[tuple[Any, str]] = [(port, "name") for port in main.get("ports") or []]
    mentions += [(action, "port") for action in port_actions(main)]
    for mapping, key in mentions:
        if mapping.get(key) == old:
            mapping[key] = new


def _reach_server(sidecar: Data, over_loopback: bool) -> None:
    """A Service reaches the server at the pod's address, and so does the sidecar unless it is told otherwise.

    Over loopback every caller would look local, and the Go SDKs would refuse any Host but localhost.
    """
    if over_loopback:
        container.unset(sidecar, "upstream_ip")
    else:
        container.set_field(sidecar, "upstream_ip", "status.podIP")


def _ship_to_hub(workload: Workload, options: Options) -> None:
    sidecar = sidecar_of(workload)
    if not (options.hub or container.has(sidecar, "hub")):
        raise UsageError("--hub-secret needs --hub")
    if options.hub:
        container.set_value(sidecar, "hub", options.hub)
    if options.hub_secret or not container.has(sidecar, "hub_token"):
        container.set_secret(sidecar, "hub_token", options.hub_secret or HUB_SECRET, "token")


def _bind(sidecar: Data, injection: Injection, host: str) -> None:
    container.set_value(sidecar, "listen", str(Address(host, injection.proxy_port)))
    container.set_value(sidecar, "admin", str(Address(host, injection.admin_port)))


def _time_shutdown(workload: Workload, injection: Injection, drain: int) -> None:
    """The server waits while the sidecar drains, then has the time it always had, and then the sidecar flushes."""
    container.set_value(sidecar_of(workload), "drain_timeout", f"{drain}s")
    if not injection.own_pre_stop:
        main = _container(workload, "containers", injection.container)
        ensure(main, "lifecycle")["preStop"] = {"sleep": {"seconds": drain}}
    own = _DEFAULT_GRACE if injection.grace_period is None else injection.grace_period
    workload.pod[_GRACE] = drain + own + FLUSH_SECONDS + _shipping_seconds(sidecar_of(workload))


def _shipping_seconds(sidecar: Data) -> int:
    """How long the sidecar may go on sending to its hub when it stops."""
    if not container.has(sidecar, "hub"):
        return 0
    try:
        return math.ceil(values.seconds(str(container.value_of(sidecar, "hub_flush_timeout"))))
    except ValueError:  # it is not set, or refers to another variable
        return math.ceil(Settings.hub_flush_timeout)
