"""One child and the requests that are open on it. Routes each line that it writes to the right client."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import msgspec

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.child import Child, Launcher
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.messages import Message, Request, as_request, id_key, read_messages, read_meta
from mcp_sidecar.protocol.results import error_in, read_result
from mcp_sidecar.protocol.splice import replacing, spliced
from mcp_sidecar.proxy.bridge.outlet import Outlet

log = logging.getLogger(__name__)

# 2026-07-28 repeats these errors in the HTTP status.
_STATUS_OF = dict.fromkeys((codes.PARSE_ERROR, codes.INVALID_REQUEST, codes.INVALID_PARAMS, codes.HEADER_MISMATCH), 400)
_STATUS_OF |= {codes.MISSING_CAPABILITY: 400, codes.UNSUPPORTED_VERSION: 400, codes.METHOD_NOT_FOUND: 404}
_MAX_BACKLOG, _MAX_BACKLOG_LINE = 100, 65536


@dataclass(slots=True)
class _Open:
    outlet: Outlet
    method: str
    client_id: bytes | None  # set if the child knows the request by another id
    token: Hashable  # its progress token, as the child knows it
    client_token: bytes | None
    wants_logs: bool


class Channel:
    """A shared channel serves stateless clients, who must never see each other's ids or messages."""

    def __init__(self, launcher: Launcher, max_line: int, *, is_shared: bool) -> None:
        self._launcher, self._is_shared = launcher, is_shared
        self._child: Child | None = None
        self._unsent: list[bytes] = []
        self._open: dict[Hashable, _Open] = {}
        self._by_token: dict[Hashable, _Open] = {}
        self._numbers = itertools.count(1)
        self._backlog = deque[bytes](maxlen=_MAX_BACKLOG)  # for a client that has no stream open yet
        self._stopping: asyncio.Task[int] | None = None
        self._is_stopped = False
        self.listener: Outlet | None = None
        self.on_answer: Callable[[Message], None] | None = None  # hears every answer before its client does
        self.ended = asyncio.create_task(self._run(max_line))

    async def _run(self, max_line: int) -> int | None:
        status = None
        try:
            self._child = await self._launcher.launch(self._on_line, max_line)
        except UsageError as error:
            log.error("%s", error)
            self._fail_all(502, "connect_failed", "the server process could not be started")
        else:
            self._child.stdout_closed.add_done_callback(lambda _: self.stop())
            self._child.write(b"".join(self._unsent))
            self._unsent.clear()
            if self._is_stopped:
                self.stop()
            status = await self._child.ended
        self._is_stopped = True
        self._fail_all(
            502, "upstream_reset", "the server process ended before it had answered; the request may have run"
        )
        return status

    def _fail_all(self, status: int, reason: str, message: str) -> None:
        opened, self._open, self._by_token = self._open, {}, {}
        for request in opened.values():
            request.outlet.fail(status, reason, message)
        if self.listener:
            self.listener.settle()

    def stop(self) -> None:
        self._is_stopped = True
        if self._child and not self._stopping:
            self._stopping = asyncio.create_task(self._child.stop())

    @property
    def is_usable(self) -> bool:
        return not self._is_stopped

    @property
    def is_in_use(self) -> bool:
        return any(request.outlet.is_open for request in self._open.values()) or bool(
            self.listener and self.listener.is_open
        )

    @property
    def unwritten(self) -> int:
        return self._child.unwritten if self._child else sum(map(len, self._unsent))

    # To the child

    def write(self, message: bytes) -> None:
        # In valid JSON a raw line break is only ever white space.
        line = message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
        if self._child:
            self._child.write(line)
        else:
            self._unsent.append(line)

    def ask(self, body: bytes, source: bytes, request: Request, outlet: Outlet) -> None:
        key, token = id_key(request.id), request.meta.progress_token
        opened = _Open(
            outlet, request.method, None, id_key(token) if token else None, None, request.meta.log_level is not None
        )
        if self._is_shared or key in self._open:
            key = next(self._numbers) if self._is_shared else f"mcp-sidecar-{next(self._numbers)}"
            ours, opened.client_id = msgspec.json.encode(key), bytes(request.id)
            edits = replacing(request.id, source, ours)
            if token:
                opened.token, opened.client_token = key, bytes(token)
                edits += replacing(token, source, ours)
            body = spliced(body, edits)
        self._open[key] = opened
        if opened.token is not None:
            self._by_token[opened.token] = opened
        if self._is_shared:
            outlet.on_close = lambda: self._cancel(key)
        self.write(body)

    def _cancel(self, key: Hashable) -> None:
        if self._take(key):
            params = {"requestId": key, "reason": "the client disconnected"}
            self.write(msgspec.json.encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}))

    def cancelled(self, key: Hashable) -> None:
        """The child need not answer a cancelled request, so its reply would stay open for ever."""
        if opened := self._take(key):
            opened.outlet.settle(cancelled=1)

    def _take(self, key: Hashable) -> _Open | None:
        opened = self._open.pop(key, None)
        if opened and self._by_token.get(opened.token) is opened:
            del self._by_token[opened.token]
        return opened

    def listen(self, outlet: Outlet) -> None:
        if self.listener:
            self.listener.settle()  # the client has come back on a new connection
        self.listener = outlet
        outlet.start_stream()
        while self._backlog:
            outlet.send(self._backlog.popleft())

    # From the child

    def _on_line(self, line: bytes, is_whole: bool) -> None:
        if not is_whole:
            if not self._is_stopped:
                log.error("the server wrote a line longer than --max-buffered allows, so it is stopped")
                self.stop()
            return
        line = line.rstrip(b"\r\n")
        source, messages = read_messages(line)
        if len(messages) != 1 or line.startswith(b"["):
            if line.strip():
                self._launcher.stray(line)
        elif request := as_request(messages[0]):
            self._route(line, source, request)
        else:
            self._answered(line, source, messages[0])

    def _answered(self, line: bytes, source: bytes, message: Message) -> None:
        if self.on_answer:
            self.on_answer(message)
        opened = self._take(id_key(message.id))
        if opened is None:
            return
        if opened.client_id is not None:
            edits = replacing(message.id, source, opened.client_id)
            if opened.method == "subscriptions/listen":
                edits += replacing(
                    read_meta(read_result(message.result).meta).subscription_id, source, opened.client_id
                )
            line = spliced(line, edits)
        error = error_in(message) if self._is_shared else None
        opened.outlet.answer(line, _STATUS_OF.get(codes.code_of(error) or 0, 200) if error else 200)

    def _route(self, line: bytes, source: bytes, request: Request) -> None:
        params, subscription = request.params, request.meta.subscription_id
        if params.progress_token and (opened := self._by_token.get(id_key(params.progress_token))):
            edits = replacing(params.progress_token, source, opened.client_token) if opened.client_token else []
            opened.outlet.send(spliced(line, edits))
        elif not self._is_shared:
            self._to_session(line, request)
        elif request.method == "notifications/cancelled":
            self.cancelled(id_key(params.request_id))
        elif subscription and (opened := self._open.get(id_key(subscription))) and opened.client_id:
            opened.outlet.send(spliced(line, replacing(subscription, source, opened.client_id)))
        elif request.method == "notifications/message":
            # A log line names no request. It goes out only if there is just one that it can belong to.
            working = [opened for opened in self._open.values() if opened.method != "subscriptions/listen"]
            if len(working) == 1 and working[0].wants_logs:
                working[0].outlet.send(line)

    def _to_session(self, line: bytes, request: Request) -> None:
        replies = [opened.outlet for opened in self._open.values() if opened.outlet.can_stream]
        is_part_of_a_request = bool(request.id) or request.method in (
            "notifications/message",
            "notifications/cancelled",
        )
        if self.listener and self.listener.is_open and not (is_part_of_a_request and len(replies) == 1):
            self.listener.send(line)
        elif replies:
            replies[0].send(line)
        elif len(line) <= _MAX_BACKLOG_LINE:
            self._backlog.append(line)
