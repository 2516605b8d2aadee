"""Every setting and its default, declared once. Each is a flag, an `MCP_SIDECAR_*` variable and a TOML key."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from mcp_sidecar.settings import values as v
from mcp_sidecar.settings import verdict_rules
from mcp_sidecar.settings.thresholds import Thresholds, parse_threshold
from mcp_sidecar.settings.verdict_rules import VerdictRule


@dataclass(frozen=True)
class Declaration:
    parse: Callable[[str], Any]
    metavar: str
    default: str | None
    help: str
    repeatable: bool = False
    # Repeatable values are comma-separated in a variable, but a pattern may hold commas, so those go one a line.
    separator: str = ","


def _one(parse: Callable[[str], Any], metavar: str, default: str | None, help: str) -> Any:
    value = None if default is None else parse(default)
    return field(default=value, metadata={"declaration": Declaration(parse, metavar, default, help)})


def _many(parse: Callable[[str], Any], metavar: str, help: str, separator: str = ",") -> Any:
    return field(default=(), metadata={"declaration": Declaration(parse, metavar, None, help, True, separator)})


def _seconds(default: str | None, help: str) -> Any:
    return _one(v.seconds, "TIME", default, help)


def _size(default: str, help: str) -> Any:
    return _one(v.size, "SIZE", default, help)


def _count(default: str, help: str) -> Any:
    return _one(v.count, "N", default, help)


def _file(help: str) -> Any:
    return _one(v.existing_file, "FILE", None, help)


# Only `mcp-sidecar hub` takes these.
HUB_ONLY = ("database_url", "signing_key", "checkpoint_interval", "silent_after", "server_limit")

_capture = v.choice("shape", "error-text", "errors", "all")


@dataclass(frozen=True)
class Settings:
    # Traffic
    upstream: v.Upstream | None = _one(
        v.upstream, "URL", None, "The MCP server: a port, HOST:PORT, a URL or unix:PATH."
    )
    upstream_ip: str | None = _one(
        v.ip_address, "IP", None, "Connect to this address, in place of the host in `--upstream`."
    )
    listen: v.Address = _one(v.address, "ADDRESS", "127.0.0.1:8080", "Where clients connect.")
    admin: v.Address | None = _one(
        v.address_or_off, "ADDRESS", "127.0.0.1:9464", "Where metrics and probes are served, or `off`."
    )
    name: str | None = _one(
        str.strip, "NAME", None, "The server's name in events and metrics. Defaults to `OTEL_SERVICE_NAME`."
    )
    release: str | None = _one(
        str.strip, "NAME", None, "The server's release. Defaults to the version that the server states."
    )
    inject: str = _one(
        v.choice("both", "header"),
        "both|header",
        "both",
        "Send trace context in the header and the body, or in the header alone.",
    )
    rewrite_host: tuple[str, ...] = _many(str.strip, "NAME", "Replace this Host header by the upstream's. Takes globs.")
    allowed_host: tuple[str, ...] = _many(
        str.strip, "NAME", "A Host or Origin that the stdio bridge and the console accept."
    )
    tls_cert: Path | None = _file("Serve `--listen` over TLS with this PEM certificate chain.")
    tls_key: Path | None = _file("The certificate's key, unless it is in the same file.")
    upstream_ca: Path | None = _file("Trust this PEM bundle for an https upstream.")
    rejection_rule: tuple[tuple[str, str], ...] = _many(
        v.pair(verdict_rules.reason, str),
        "REASON=REGEX",
        "Give this reason to a reply that starts with this pattern.",
        "\n",
    )
    verdict_rule: tuple[VerdictRule, ...] = _many(
        verdict_rules.verdict_rule, "RULE", "Set a verdict, as in `declined tool=NAME ref=REF text=REGEX`.", "\n"
    )
    ignore_hidden_failures: tuple[str, ...] = _many(
        str.strip, "TOOL", "Count this tool's results as successes unless they have `isError`. Takes globs."
    )

    # Console
    console: v.Address | None = _one(
        v.address_or_off, "ADDRESS", "127.0.0.1:9465", "Where the console and its query API are served, or `off`."
    )
    console_token: str | None = _one(str.strip, "TOKEN", None, "The console's token; needed beyond loopback.")
    trace_url: str | None = _one(str.strip, "URL", None, "Link to your trace backend, with `{trace_id}` in it.")

    # Capture and redaction
    capture: str = _one(
        _capture, "shape|error-text|errors|all", "shape", "Which values of a call are recorded, after redaction."
    )
    capture_tool: tuple[tuple[str, str], ...] = _many(v.pair(str, _capture), "TOOL=MODE", "`--capture` for one tool.")
    redact_key: tuple[str, ...] = _many(str.strip, "WORD", "Also redact values under keys that hold this word.")
    redact_pattern: tuple[str, ...] = _many(str, "REGEX", "Also redact what matches this RE2 pattern.", "\n")
    max_capture: int = _size("4KiB", "The most that is kept of each captured field.")

    # Identity
    subject_claim: str = _one(str.strip, "CLAIM", "sub", "The JWT claim that names the subject.")
    tenant_claim: tuple[str, ...] = _many(
        str.strip, "CLAIM", "The JWT claim that names the tenant. Defaults to the common ones."
    )
    scopes_claim: tuple[str, ...] = _many(
        str.strip, "CLAIM", "The JWT claim that lists the scopes. Defaults to the common ones."
    )
    subject_header: str | None = _one(str.strip, "HEADER", None, "Trust this header for the subject.")
    tenant_header: str | None = _one(str.strip, "HEADER", None, "Trust this header for the tenant.")
    scopes_header: str | None = _one(str.strip, "HEADER", None, "Trust this header for the scopes.")
    jwks_url: str | None = _one(str.strip, "URL", None, "Verify tokens with these keys.")
    jwt_issuer: str | None = _one(str.strip, "ISSUER", None, "The issuer that a token must have to be verified.")
    jwt_audience: str | None = _one(str.strip, "AUDIENCE", None, "The audience that a token must have to be verified.")
    subject: str = _one(v.choice("plain", "pseudonym"), "plain|pseudonym", "plain", "How subjects are recorded.")

    # Runs and clients
    run_header: tuple[str, ...] = _many(str.strip, "HEADER", "A header that names the run, besides `X-Run-Id`.")
    run_meta: tuple[str, ...] = _many(str.strip, "PATH", "A dotted path in `_meta` that names the run.")
    client_header: tuple[str, ...] = _many(
        str.strip, "HEADER", "A header that names the client, in place of `clientInfo`."
    )
    client_meta: tuple[str, ...] = _many(str.strip, "PATH", "A dotted path in `_meta` that names the client.")

    # Audit and shared state
    data_dir: Path | None = _one(
        v.path, "DIR", None, "The folder of the audit store and its key. Defaults to the user's state folder."
    )
    store: bool = _one(v.switch, "on|off", "on", "Keep events in the audit store.")
    key: str | None = _one(
        str.strip, "KEY", None, "The key for the audit chain and keyed hashes. Without it, one is made."
    )
    key_file: Path | None = _file("Read `--key` from this file.")
    redis_url: str | None = _one(str.strip, "URL", None, "Valkey or Redis, to correlate calls across replicas.")
    only_replica: bool = _one(
        v.switch,
        "on|off",
        "off",
        "Set `on` if there is no other replica. A call whose client never comes back then counts as abandoned.",
    )

    # The hub
    hub: str | None = _one(v.http_url, "URL", None, "Ship events to the hub that has this `--listen` address.")
    hub_token: tuple[str, ...] = _many(
        str.strip, "TOKEN", "The token with which a sidecar sends to the hub. The hub also takes `SERVER=TOKEN`."
    )
    hub_ca: Path | None = _file("Trust this PEM bundle for an https hub.")
    hub_flush_timeout: float = _seconds("10s", "How long to wait at shutdown for the hub to take the last events.")
    database_url: str | None = _one(
        str.strip, "URL", None, "The hub's PostgreSQL database. Without it, the hub uses SQLite in `--data-dir`."
    )
    signing_key: Path | None = _file("The hub's Ed25519 key, as PEM. Without it, one is made and kept in its database.")
    checkpoint_interval: float = _seconds("5m", "How often the hub signs what it has received, and applies retention.")
    silent_after: float = _seconds("2m", "The hub calls an instance silent when it has not heard from it this long.")
    server_limit: int | None = _one(
        v.size, "SIZE", None, "The hub takes no more events of a server that has this much in its database."
    )

    # Metrics
    ratio_window: float = _seconds("5m", "The window of the rejected and invalid-input ratios.")
    input_ratio_window: float = _seconds("1h", "The window of the ratios of calls and tasks that ask for input.")
    tenant_labels: int | None = _one(v.count, "N", None, "Export metrics for this many of the busiest tenants.")
    threshold: tuple[tuple[str, float], ...] = _many(
        parse_threshold,
        "NAME=VALUE",
        "Change a threshold by which the console judges health. The names are the alerts'.",
    )

    # Limits
    max_body: int = _size("32MiB", "The largest request body. A larger one gets 413.")
    max_headers: int = _size("64KiB", "The largest request line and headers. Larger ones get 431.")
    max_inspect: int = _size("32MiB", "The largest message that is inspected. A larger one is relayed unread.")
    max_buffered: int = _size("256MiB", "The most bytes buffered in all. Lowered to half the container's memory limit.")
    max_connections: int = _count(
        "10000",
        "The most client connections, after which the idlest close. Lowered to fit the limits on files and memory.",
    )
    header_timeout: float = _seconds(
        "10s", "How long a request's headers may take from their first byte, before a 408."
    )
    body_timeout: float = _seconds("60s", "How long a request body may stall, before a 408.")
    connect_timeout: float = _seconds("5s", "How long connecting to the upstream may take, before a 504.")
    client_idle: float = _seconds("15m", "How long an idle client connection is kept. Set it above your ingress's.")
    upstream_idle: float = _seconds("1s", "How long an idle upstream connection is kept. Set it below your server's.")
    drain_timeout: float = _seconds("25s", "How long to wait for open calls at shutdown.")
    abandon_after: float | None = _seconds(
        None, "How long a call may wait for input or a poll before it is abandoned. Defaults to the task's TTL, or 1h."
    )
    resume_window: float = _seconds("5m", "How long to wait for a client to resume a broken stream.")
    session_idle: float = _seconds("24h", "How long a session without traffic is remembered.")
    max_tracked: int = _count(
        "100000",
        "The most open calls, and the most sessions. Lowered to one for each 32 KiB of the container's memory limit.",
    )
    max_tool_labels: int = _count("1000", "The most tool names that become metric labels. The rest are `_other`.")
    max_client_labels: int = _count("50", "The most client names that become metric labels. The rest are `_other`.")
    max_children: int = _count(
        "32", "The most server processes that the bridge runs for sessions. A further session gets 503."
    )
    child_idle: float = _seconds("10m", "How long the bridge keeps the process of a session without traffic.")
    retention: float = _seconds("30d", "How long events are kept in the store.")
    retention_size: int = _size("1GiB", "The largest size of the audit store. Past it, the oldest events go.")

    @property
    def state_dir(self) -> Path:
        return self.data_dir or platformdirs.user_state_path("mcp-sidecar")

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(**dict(self.threshold))

    def server_name(self, fallback: str) -> str:
        return self.name or os.environ.get("OTEL_SERVICE_NAME") or fallback
