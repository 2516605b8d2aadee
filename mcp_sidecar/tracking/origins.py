"""Reads where a request came from: its headers, and the run and the client that it names. See docs/runs.md."""

import functools
import re
from collections.abc import Iterable, Mapping

from msgspec import Raw

from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.messages import ABSENT, Meta, Request, read_members, read_value
from mcp_sidecar.protocol.trace_context import Propagators
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Origin

# By header, the field of `Origin`.
_HEADERS = {
    b"mcp-session-id": "session_id",
    b"mcp-protocol-version": "version",
    b"x-request-id": "request_id",
    b"x-run-id": "run_id",
    b"x-openhands-conversation-id": "conversation_id",
    b"user-agent": "user_agent",
    b"traceparent": "traceparent",
    b"tracestate": "tracestate",
    b"baggage": "baggage",
}
# Where clients put their conversation's id in `_meta`. The first that is present counts.
_CONVERSATION_PATHS = (
    "x-codex-turn-metadata.session_id",  # Codex; a session takes in the threads of its sub-agents
    "x-codex-turn-metadata.thread_id",
    "threadId",
    "vscode.conversationId",
    "openai/session",  # ChatGPT
    "ai.opencode/sessionID",
    "sessionID",  # OpenCode
    "agent-session-id",  # goose
    "antigravity.google/conversation_id",
)
_PRODUCT = re.compile(r"([^/(]{1,64}?)(?:/([^\s;(]{1,64})|\s*\(|$)")
_MAX_TEXT = 256
_MAX_META_BYTES = 65536


class MetaPaths:
    """Dotted paths into `_meta`. A key may itself hold dots, so every way to split a path is tried."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        self._first_keys = frozenset(key for path in self._paths for key, _ in _splits(path))

    def find(self, members: dict[str, Raw]) -> str | None:
        if self._first_keys.isdisjoint(members):
            return None
        return next(filter(None, (_value_at(path, members) for path in self._paths)), None)


class Origins:
    def __init__(self, settings: Settings, propagators: Propagators) -> None:
        self._propagators = propagators
        self._run_headers = [name.lower().encode() for name in settings.run_header]
        self._client_headers = [name.lower().encode() for name in settings.client_header]
        self._other_trace_headers = frozenset(name.encode() for name in propagators.other_headers)
        self._has_more_headers = bool(self._run_headers or self._client_headers or self._other_trace_headers)
        self._run_paths = MetaPaths(settings.run_meta) if settings.run_meta else None
        self._client_paths = MetaPaths(settings.client_meta) if settings.client_meta else None
        self._conversation_paths = MetaPaths(_CONVERSATION_PATHS)

    def from_headers(self, headers: Mapping[bytes, bytes], peer: str | None) -> Origin:
        origin = Origin("http", peer=peer)
        for name in _HEADERS.keys() & headers.keys():
            setattr(origin, _HEADERS[name], headers[name].decode(errors="replace").strip())
        if self._has_more_headers:
            origin.conversation_id = _first_header(self._run_headers, headers) or origin.conversation_id
            origin.client = _first_header(self._client_headers, headers)
            origin.other_trace_headers = {
                name.decode(): headers[name].decode(errors="replace").strip()
                for name in self._other_trace_headers & headers.keys()
            }
        return origin

    def traced_run(self, meta: Meta, origin: Origin) -> str | None:
        """The run id that a caller has set on purpose. Only such an id also gives the trace."""
        in_baggage = self._propagators.conversation_id
        return origin.run_id or in_baggage(meta.baggage) or in_baggage(origin.baggage)

    def name_run_and_client(self, event: Event, request: Request, origin: Origin) -> None:
        raw_meta = request.params.meta
        members = read_members(raw_meta if len(raw_meta) <= _MAX_META_BYTES else ABSENT)
        event.run_id = (
            ((origin.run_id or request.meta.baggage or origin.baggage) and self.traced_run(request.meta, origin))
            or (self._run_paths and self._run_paths.find(members))
            or origin.conversation_id
            or self._conversation_paths.find(members)
        )

        named = origin.client or (self._client_paths and self._client_paths.find(members))
        if named and len(named) <= _MAX_TEXT:
            event.client = named
            event.client_version = None  # that was the version of whatever named itself in `clientInfo`
        elif event.client is None and origin.user_agent:
            event.client, event.client_version = _product_of(origin.user_agent[:_MAX_TEXT])


@functools.lru_cache(maxsize=256)
def _product_of(user_agent: str) -> tuple[str | None, str | None]:
    """The name and version of the first product, which is the most significant (RFC 9110, 10.1.5)."""
    match = _PRODUCT.match(user_agent)
    return (match[1], match[2]) if match else (None, None)


def _first_header(names: list[bytes], headers: Mapping[bytes, bytes]) -> str | None:
    values = (headers[name].decode(errors="replace").strip() for name in names if name in headers)
    return next(filter(None, values), None)


@functools.cache
def _splits(path: str) -> list[tuple[str, str]]:
    """Each first key that the path may start with, longest first, and the rest of the path."""
    dots = [index for index, character in enumerate(path) if character == "."]
    return [(path, ""), *((path[:index], path[index + 1 :]) for index in reversed(dots))]


def _value_at(path: str, members: dict[str, Raw]) -> str | None:
    for key, rest in _splits(path):
        if key not in members:
            continue
        value = _value_at(rest, read_members(members[key])) if rest else read_value(members[key])
        if type(value) in (str, int) and value != "":
            return str(value)
    return None
