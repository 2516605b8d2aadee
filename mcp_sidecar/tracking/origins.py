"""Reads where a request came from: its headers, and the run and the client that it names. See docs/runs.md."""

import functools
import re
from collections.abc import Iterable
from typing import Final

from msgspec import Raw

from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.messages import Request, read_members, read_value
from mcp_sidecar.protocol.trace_context import Propagators
from mcp_sidecar.protocol.views import ABSENT, Meta
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Origin

_PRODUCT: Final = re.compile(r"([^/(]{1,64}?)(?:/([^\s;(]{1,64})|\s*\(|$)")
_MAX_TEXT: Final = 256
_MAX_META_BYTES: Final = 65536


class Origins:
    def __init__(self, settings: Settings, propagators: Propagators) -> None:
        self._propagators = propagators
        self._run_headers = [name.lower().encode() for name in settings.run_header]
        self._client_headers = [name.lower().encode() for name in settings.client_header]
        self._other_trace_headers = frozenset(name.encode() for name in propagators.other_headers)
        self._has_more_headers = bool(self._run_headers or self._client_headers or self._other_trace_headers)
        self._run_paths = settings.run_meta
        self._client_paths = settings.client_meta

    def from_headers(self, headers: dict[bytes, bytes], peer: str | None) -> Origin:
        origin = Origin("http", peer=peer)
        origin.session_id = _header(b"mcp-session-id", headers)
        origin.version = _header(b"mcp-protocol-version", headers)
        origin.request_id = _header(b"x-request-id", headers)
        origin.run_id = _header(b"x-run-id", headers)
        origin.conversation_id = _header(b"x-openhands-conversation-id", headers)
        origin.user_agent = _header(b"user-agent", headers)
        origin.traceparent = _header(b"traceparent", headers)
        origin.tracestate = _header(b"tracestate", headers)
        origin.baggage = _header(b"baggage", headers)
        if self._has_more_headers:
            origin.conversation_id = _first_header(self._run_headers, headers) or origin.conversation_id
            origin.client = _first_header(self._client_headers, headers)
            origin.other_trace_headers = {
                name.decode(): _header(name, headers) or "" for name in self._other_trace_headers.intersection(headers)
            }
        return origin

    def traced_run(self, meta: Meta, origin: Origin) -> str | None:
        """The run id that a caller has set on purpose. Only such an id also gives the trace."""
        in_baggage = self._propagators.conversation_id
        return origin.run_id or in_baggage(meta.baggage) or in_baggage(origin.baggage)

    def name_run_and_client(self, event: Event, request: Request, origin: Origin) -> None:
        meta = request.meta
        run_id = origin.conversation_id or (
            meta.codex_turn
            or meta.codex_thread
            or meta.vscode_conversation
            or meta.chatgpt_session
            or meta.opencode_session
            or meta.older_opencode_session
            or meta.goose_session
            or meta.antigravity_conversation
        )
        if type(run_id) is dict:  # a Codex session takes in the threads of its sub-agents
            run_id = run_id.get("session_id") or run_id.get("thread_id") or meta.codex_thread
        if self._run_paths:
            run_id = _find_in_meta(self._run_paths, request) or run_id
        if origin.run_id or meta.baggage or origin.baggage:
            run_id = self.traced_run(meta, origin) or run_id
        if type(run_id) is str:
            event.run_id = run_id

        client = origin.client or (self._client_paths and _find_in_meta(self._client_paths, request))
        if client and len(client) <= _MAX_TEXT:
            event.client = client
            event.client_version = None  # that was the version of whatever named itself in `clientInfo`
        elif event.client is None and origin.user_agent:
            event.client, event.client_version = _product_of(origin.user_agent[:_MAX_TEXT])


@functools.lru_cache(maxsize=256)
def _product_of(user_agent: str) -> tuple[str | None, str | None]:
    """The name and version of the first product, which is the most significant (RFC 9110, 10.1.5)."""
    match = _PRODUCT.match(user_agent)
    return (match[1], match[2]) if match else (None, None)


def _header(name: bytes, headers: dict[bytes, bytes]) -> str | None:
    value = headers.get(name)
    return None if value is None else value.decode("utf-8", "replace").strip()


def _first_header(names: list[bytes], headers: dict[bytes, bytes]) -> str | None:
    return next(filter(None, [_header(name, headers) for name in names]), None)


def _find_in_meta(paths: Iterable[str], request: Request) -> str | None:
    raw = request.params.meta
    members = read_members(raw if len(raw) <= _MAX_META_BYTES else ABSENT)
    return next(filter(None, (_value_at(path, members) for path in paths)), None)


@functools.cache
def _splits(path: str) -> list[tuple[str, str]]:
    """A key may itself hold dots, so this gives each key that the path may start with, and the rest of the path."""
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
