"""What the user asks of `inject`. An option that is not given leaves an injected sidecar as it is."""

import difflib
from dataclasses import dataclass, field, fields
from urllib.parse import urlsplit

from mcp_sidecar.inject import container
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import HUB_ONLY, Declaration, Settings, values

_DECLARED: dict[str, Declaration] = {each.name: each.metadata["declaration"] for each in fields(Settings)}
_HAS_OWN_OPTION = {
    "upstream": "--port",
    "upstream_ip": "--loopback or --no-loopback",
    "hub": "--hub",
    "hub_token": "--hub-secret",
    "listen": "--bind",
    "admin": "--bind",
    "console": "--secret",
    "console_token": "--secret",
    "key": "--secret",
    "data_dir": "--store-claim",
    "drain_timeout": "--drain-timeout",
    "redis_url": "--redis-url",
}


@dataclass(frozen=True)
class Options:
    image: str | None = None
    workloads: tuple[str, ...] = ()
    container: str | None = None
    port: str | None = None
    bind: str | None = None
    loopback: bool | None = None
    repoint: bool = False
    secret: str | None = None
    store_claim: str | None = None
    redis_url: str | None = None
    redis_secret: str | None = None
    no_redis: bool = False
    hub: str | None = None
    hub_secret: str | None = None
    pod_monitor: bool = False
    pod_monitor_labels: tuple[tuple[str, str], ...] = ()
    drain_seconds: int | None = None
    istio: bool = False
    environment: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.redis_url, self.redis_secret, self.no_redis))) > 1:
            raise UsageError("give only one of --redis-url, --redis-secret and --no-redis")
        if self.redis_url:
            _check_redis_url(self.redis_url)


def _check_redis_url(text: str) -> None:
    try:
        url = urlsplit(text)
    except ValueError:
        url = urlsplit("")
    if url.password or "password=" in url.query:
        raise UsageError("--redis-url holds a password, which would be written into the manifest: use --redis-secret")
    if url.scheme not in ("redis", "rediss") or not url.hostname:
        raise UsageError("--redis-url: expected a URL such as redis://valkey:6379")


def environment_of(assignments: tuple[str, ...]) -> dict[str, str]:
    """`--set` as the sidecar's variables. A bad value is refused now, not by a pod that will not start."""
    environment: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError("--set: expected NAME=VALUE, such as capture=errors")
        if name.startswith("OTEL_"):
            environment[name] = value
            continue
        setting = name.strip("- ").lower().replace("-", "_").removeprefix("mcp_sidecar_")
        declared = _declaration(setting, name)
        try:
            # A file is looked for in the pod, not here.
            if declared.parse is not values.existing_file:
                declared.parse(value)
        except ValueError as error:
            raise UsageError(f"--set {name}: {error}") from None
        variable = container.variable(setting)
        earlier = environment.get(variable) if declared.repeatable else None
        environment[variable] = earlier + declared.separator + value if earlier else value
    return environment


def _declaration(setting: str, as_typed: str) -> Declaration:
    if setting in _HAS_OWN_OPTION:
        raise UsageError(f"--set {as_typed}: use {_HAS_OWN_OPTION[setting]} instead")
    if setting in HUB_ONLY:
        raise UsageError(f"--set {as_typed}: that is a setting of the hub, and a sidecar would ignore it")
    if setting not in _DECLARED:
        near = difflib.get_close_matches(setting, _DECLARED, 1)
        remedy = f"did you mean {near[0].replace('_', '-')}?" if near else "see `mcp-sidecar run --help`"
        raise UsageError(f"--set: there is no setting {as_typed!r}; {remedy}")
    return _DECLARED[setting]
