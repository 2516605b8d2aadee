"""Protocol mistakes seen in traffic. Each becomes a `compat.finding`; docs/events.md explains the kinds."""

from collections.abc import Hashable, Iterable
from typing import Final
from urllib.parse import urlsplit

from mcp_sidecar.model.revisions import is_stateless
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.bulk import PLACEHOLDER
from mcp_sidecar.protocol.messages import read_members, read_value
from mcp_sidecar.protocol.peers import TASKS_EXTENSION
from mcp_sidecar.protocol.results import supported_versions
from mcp_sidecar.protocol.views import Error, Result
from mcp_sidecar.tracking.catalog import Catalog, Tool, revision_of
from mcp_sidecar.tracking.continuations import request_digest
from mcp_sidecar.tracking.exchange import Answer, Exchange
from mcp_sidecar.tracking.publisher import Publisher

_CAPABILITY_FOR: Final = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
_DEPRECATED_METHODS: Final = {
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
    "notifications/roots/list_changed": "roots",
    "logging/setLevel": "logging",
}
_FALLBACK_WINDOW: Final = 10.0
_REPEAT_WINDOW: Final = 600.0
_REMIND_EVERY: Final = 3600.0
_MAX_CHECKED_BYTES: Final = 65536


class _Recent:
    """Keys that are remembered for a while, a bounded number of them."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._until: dict[Hashable, float] = {}
        self.last = float("-inf")  # after this, nothing is remembered

    def add(self, key: Hashable, now: float) -> None:
        self._until.pop(key, None)
        self._until[key] = self.last = now + self._seconds
        if len(self._until) > 1000:
            del self._until[next(iter(self._until))]

    def has(self, key: Hashable, now: float) -> bool:
        return self._until.get(key, float("-inf")) > now

    def take(self, key: Hashable, now: float) -> bool:
        return self._until.pop(key, float("-inf")) > now


class Findings:
    def __init__(self, publisher: Publisher, catalog: Catalog) -> None:
        self._publisher = publisher
        self._catalog = catalog
        self._offered_stateless = _Recent(_FALLBACK_WINDOW)
        self._unknown_outcomes = _Recent(_REPEAT_WINDOW)
        self._reminded = _Recent(_REMIND_EVERY)

    def in_request(self, exchange: Exchange) -> None:
        request = exchange.request
        now = exchange.started
        if request.method == "tools/call":
            if now < self._unknown_outcomes.last and self._unknown_outcomes.take(_repeat_key(exchange), now):
                self._publish(exchange, now, "repeat_after_unknown", "the first call may have run")
        elif request.method == "initialize":
            if self._offered_stateless.take(_client_key(exchange), now):
                self._publish(exchange, now, "needless_fallback", "the rejection had offered a stateless revision")
            if exchange.origin.transport == "sse":
                self._deprecated(exchange, "http_sse")
        elif request.method in _DEPRECATED_METHODS:
            self._deprecated(exchange, _DEPRECATED_METHODS[request.method])
            if request.params.include_context in ("thisServer", "allServers"):
                self._deprecated(exchange, "include_context")
        if request.meta.log_level is not None:
            self._deprecated(exchange, "logging")

    def in_error(self, exchange: Exchange, error: Error, at: float) -> None:
        code = codes.code_of(error)
        final = codes.final_code(error)
        if code != final:
            self._publish(exchange, at, "release_candidate_code", f"{code} has become {final}")
        elif code is not None and codes.is_reserved_but_undefined(code):
            self._publish(exchange, at, "undefined_error_code", f"{code} is reserved and has no meaning")
        if final == codes.UNSUPPORTED_VERSION:
            supported = supported_versions(error)
            if supported is None:
                self._publish(exchange, at, "rejection_without_supported", "error.data.supported is missing")
            elif any(map(is_stateless, supported)) and exchange.request.method != "initialize":
                self._offered_stateless.add(_client_key(exchange), at)

    def in_input_request(self, exchange: Exchange, methods: Iterable[str], at: float) -> None:
        for method in set(methods) & _CAPABILITY_FOR.keys():
            capability = _CAPABILITY_FOR[method]
            if exchange.capabilities is not None and capability not in exchange.capabilities:
                self._publish(exchange, at, "input_without_capability", f"the client did not declare {capability}")
            if method in _DEPRECATED_METHODS:
                self._deprecated(exchange, capability)

    def in_task_creation(self, exchange: Exchange, at: float) -> None:
        if is_stateless(exchange.event.protocol_version):
            was_asked_for = TASKS_EXTENSION in (exchange.capabilities or ())
        else:
            was_asked_for = bool(exchange.request.params.task)
        if not was_asked_for:
            self._publish(exchange, at, "task_without_capability", "the client did not say that it takes a task")

    def in_tool_result(self, exchange: Exchange, name: str | None, result: Result, answer: Answer) -> None:
        if answer.judgement and answer.judgement.is_hidden:
            self._hidden_failure(exchange, name, answer.at)
        if answer.content_types and answer.content_types[0] != "text":
            self._publish(exchange, answer.at, "first_content_not_text", "some clients render this as a failure")
        tool = self._catalog.tools.get(name or "")
        if tool and tool.has_output_schema and answer.reason == "ok":
            self._check_output(exchange, tool, result, answer)

    def _check_output(self, exchange: Exchange, tool: Tool, result: Result, answer: Answer) -> None:
        edition = tool.editions.get(revision_of(exchange))
        if not (edition and edition.output) or len(result.structured_content) > _MAX_CHECKED_BYTES:
            return
        if bytes(result.structured_content) == PLACEHOLDER:  # it was too large to be read
            return
        if not result.structured_content:
            self._publish(exchange, answer.at, "output_schema_violation", "structuredContent is missing")
        elif violations := edition.output.violations(read_value(result.structured_content)):
            detail = ", ".join(f"{violation.path}: {violation.keyword}" for violation in violations[:3])
            self._publish(exchange, answer.at, "output_schema_violation", detail)

    def outcome_unknown(self, exchange: Exchange, at: float) -> None:
        tool = self._catalog.tools.get(exchange.event.tool or "")
        # Without its definition, or its arguments, we cannot say that repeating it is a mistake.
        if tool is None or tool.is_safe_to_repeat or exchange.payload.arguments is None:
            return
        if not any("idempoten" in name.lower() for name in read_members(exchange.request.params.arguments)):
            self._unknown_outcomes.add(_repeat_key(exchange), at)

    def in_resource_metadata(self, resource: str, hosts_used: Iterable[str], at: float) -> None:
        """Clients refuse to log in where the metadata names another origin than the one that they called."""
        try:
            named = urlsplit(resource)
        except ValueError:
            return
        default_port = ":443" if named.scheme == "https" else ":80"
        authority = named.netloc.rpartition("@")[2].lower().removesuffix(default_port)
        if all(host.lower().removesuffix(default_port) != authority for host in hosts_used):
            detail = f"the metadata names {authority}, but the client used {', '.join(hosts_used)}"
            event = self._publisher.new_event(at)
            self._publisher.note(event, "compat.finding", at, None, kind="oauth_resource_mismatch", detail=detail)

    def _hidden_failure(self, exchange: Exchange, name: str | None, at: float) -> None:
        """Each such call has a verdict of its own, so the tool is named only once in a while."""
        key = ("hidden_failure", name)
        if not self._reminded.has(key, at):
            self._reminded.add(key, at)
            self._publish(exchange, at, "hidden_failure", "the tool reports a failure without isError")

    def _deprecated(self, exchange: Exchange, feature: str) -> None:
        """This is only a warning, so it is reported once an hour for each client and feature."""
        key = (exchange.event.client, feature)
        if not self._reminded.has(key, exchange.started):
            self._reminded.add(key, exchange.started)
            self._publish(exchange, exchange.started, "deprecated_feature", feature)

    def _publish(self, exchange: Exchange, at: float, kind: str, detail: str) -> None:
        event = exchange.event
        is_about_a_tool = event.tool is not None or event.method == "tools/call"
        known_tool = False if is_about_a_tool and event.tool not in self._catalog.known_names else None
        self._publisher.note(
            event, "compat.finding", at, exchange.payload, known_tool=known_tool, kind=kind, detail=detail
        )


def _client_key(exchange: Exchange) -> Hashable:
    return exchange.origin.identity.caller_key, exchange.origin.peer, exchange.event.client


def _repeat_key(exchange: Exchange) -> str:
    return request_digest(exchange.request, exchange.origin, None)
