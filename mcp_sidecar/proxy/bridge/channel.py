"""One child and the requests that are open on it. Routes each line that it writes to the right client."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Final

import msgspec
from msgspec import Raw

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.child import Child, Launcher
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.bodies import Body, batch_members, edited, read_body
from mcp_sidecar.protocol.messages import Request, as_request, id_key, is_stray_line, read_meta
from mcp_sidecar.protocol.results import error_in, read_result
from mcp_sidecar.protocol.splice import Edit, replacing
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.proxy.bridge.response import Response

log = logging.getLogger(__name__)

# 2026-07-28 repeats these errors in the HTTP status.
_STATUS_OF = dict.fromkeys((codes.PARSE_ERROR, codes.INVALID_REQUEST, codes.INVALID_PARAMS, codes.HEADER_MISMATCH), 400)
_STATUS_OF |= {codes.MISSING_CAPABILITY: 400, codes.UNSUPPORTED_VERSION: 400, codes.METHOD_NOT_FOUND: 404}
_MOST_GATHERED: Final = 16384
_MAX_BACKLOG: Final = 100
_MAX_BACKLOG_LINE: Final = 65536
_MAX_BACKLOG_BYTES: Final = 262144


@dataclass(frozen=True)
class ChildOptions:
    launcher: Launcher
    budget: Budget
    max_line: int
    keeps_results: bool


class Outgoing(msgspec.Struct, gc=False):
    """A client's message on its way to a child."""

    data: bytes  # `body`, with `edits` made
    body: Body
    edits: list[Edit]
    request: Request | None  # None for an answer


@dataclass(slots=True)
class _Open:
    response: Response
    method: str
    client_id: bytes | None  # set if the child knows the request by another id
    token: Hashable  # its progress token, as the child knows it
    client_token: bytes | None
    wants_logs: bool


class Channel:
    """A shared channel serves stateless clients, who must never see each other's ids or messages."""

    def __init__(self, children: ChildOptions, *, is_shared: bool) -> None:
        self._children = children
        self._is_shared = is_shared
        self._child: Child | None = None
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._open: dict[Hashable, _Open] = {}
        self._by_token: dict[Hashable, _Open] = {}
        self._numbers = itertools.count(1)
        self._backlog = deque[tuple[bytes, Message]]()  # for a client that has no stream open yet
        self._backlog_bytes = 0
        self._stopping: asyncio.Task[int] | None = None
        self._is_stopped = False
        self.listener: Response | None = None
        self.on_answer: Callable[[Message], None] | None = None  # hears every answer before its client does
        self.ended = asyncio.create_task(self._run())

    async def _run(self) -> int | None:
        status = None
        try:
            self._child = await self._children.launcher.launch(
                self._on_line, self._children.max_line, self._children.budget
            )
        except UsageError as error:
            log.error("%s", error)
            self._fail_all(502, "connect_failed", "the server process could not be started")
        else:
            self._child.stdout_closed.add_done_callback(lambda _: self.stop())
            self._flush()
            if self._is_stopped:
                self.stop()
            status = await self._child.ended
        self._is_stopped = True
        self._fail_all(
            502, "upstream_reset", "the server process ended before it had answered; the request may have run"
        )
        return status

    def _fail_all(self, status: int, reason: str, message: str) -> None:
        opened = self._open
        self._open = {}
        self._by_token = {}
        for request in opened.values():
            request.response.fail(status, reason, message)
        if self.listener:
            self.listener.end_if_done()

    def stop(self) -> None:
        self._is_stopped = True
        self._flush()
        if self._child and not self._stopping:
            self._stopping = asyncio.create_task(self._child.stop())

    @property
    def is_usable(self) -> bool:
        return not self._is_stopped

    @property
    def is_in_use(self) -> bool:
        return any(request.response.is_open for request in self._open.values()) or bool(
            self.listener and self.listener.is_open
        )

    @property
    def unwritten(self) -> int:
        return self._child.unwritten if self._child else self._unsent_bytes

    # To the child

    def write(self, message: bytes) -> None:
        # In valid JSON a raw line break is only ever white space.
        line = message.replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
        self._unsent.append(line)
        self._unsent_bytes += len(line)
        if self._unsent_bytes > _MOST_GATHERED:
            self._flush()
        elif len(self._unsent) == 1:
            # Requests that arrive together share one write, which wakes the child once.
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        if self._child and self._unsent:
            lines = b"".join(self._unsent)
            self._unsent = []
            self._unsent_bytes = 0
            self._child.write(lines)

    def ask(self, outgoing: Outgoing, request: Request, response: Response) -> None:
        key = id_key(request.id)
        token = request.meta.progress_token
        opened = _Open(
            response, request.method, None, id_key(token) if token else None, None, request.meta.log_level is not None
        )
        data = outgoing.data
        if self._is_shared or key in self._open:
            key = next(self._numbers) if self._is_shared else f"mcp-sidecar-{next(self._numbers)}"
            ours = msgspec.json.encode(key)
            opened.client_id = bytes(request.id)
            edits = outgoing.edits + replacing(request.id, outgoing.body.source, ours)
            if token:
                opened.token = key
                opened.client_token = bytes(token)
                edits += replacing(token, outgoing.body.source, ours)
            data = edited(outgoing.body, edits)
        self._open[key] = opened
        if opened.token is not None:
            self._by_token[opened.token] = opened
        if self._is_shared:
            response.on_close = lambda: self._cancel(key)
        self.write(data)

    def _cancel(self, key: Hashable) -> None:
        if self._take(key):
            params = {"requestId": key, "reason": "the client disconnected"}
            self.write(msgspec.json.encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}))

    def cancelled(self, key: Hashable) -> None:
        """The child need not answer a cancelled request, so its reply would stay open for ever."""
        if opened := self._take(key):
            opened.response.end_if_done(cancelled=1)

    def _take(self, key: Hashable) -> _Open | None:
        opened = self._open.pop(key, None)
        if opened and self._by_token.get(opened.token) is opened:
            del self._by_token[opened.token]
        return opened

    def listen(self, response: Response) -> None:
        if self.listener:
            self.listener.end_if_done()  # the client has come back on a new connection
        self.listener = response
        response.start_stream()
        self._backlog_bytes = 0
        while self._backlog:
            response.send(*self._backlog.popleft())

    # From the child

    def _on_line(self, line: bytes, is_whole: bool) -> None:
        if not is_whole:
            if not self._is_stopped:
                log.error("the server wrote a line longer than --max-buffered allows, so it is stopped")
                self.stop()
            return
        # The work is not bounded here, since an answer that is not read cannot be routed.
        line = line.rstrip(b"\r\n")
        body = read_body(line, keeps_results=self._children.keeps_results, is_bounded=False)
        if not body.messages:
            if is_stray_line(line, []):
                self._children.launcher.stray(line)
            elif line.strip():
                log.warning("the server wrote a message that cannot be read, so no client gets it")
        elif body.is_batch:
            for member in batch_members(body):
                self._route(edited(member, []), member)
        else:
            self._route(line, body)

    def _route(self, line: bytes, body: Body) -> None:
        message = body.messages[0]
        request = as_request(message)
        if request is None:
            self._answered(line, body, message)
            return
        token = request.params.progress_token
        subscription = request.meta.subscription_id
        if token and (opened := self._by_token.get(id_key(token))):
            if opened.client_token:
                line = edited(body, replacing(token, body.source, opened.client_token))
            opened.response.send(line, message)
        elif not self._is_shared:
            self._to_session(line, message, request)
        elif request.method == "notifications/cancelled":
            self.cancelled(id_key(request.params.request_id))
        elif subscription and (opened := self._open.get(id_key(subscription))) and opened.client_id:
            opened.response.send(edited(body, replacing(subscription, body.source, opened.client_id)), message)
        elif request.method == "notifications/message":
            # A log line names no request. It goes out only if there is just one that it can belong to.
            working = [opened for opened in self._open.values() if opened.method != "subscriptions/listen"]
            if len(working) == 1 and working[0].wants_logs:
                working[0].response.send(line, message)

    def _answered(self, line: bytes, body: Body, message: Message) -> None:
        if self.on_answer:
            self.on_answer(message)
        opened = self._take(id_key(message.id))
        if opened is None:
            return
        if opened.client_id is not None:
            edits = replacing(message.id, body.source, opened.client_id)
            if opened.method == "subscriptions/listen":
                subscription = read_meta(read_result(message.result).meta).subscription_id
                edits += replacing(subscription, body.source, opened.client_id)
            line = edited(body, edits)
            message.id = Raw(opened.client_id)
        error = error_in(message) if self._is_shared else None
        opened.response.answer(line, message, _STATUS_OF.get(codes.code_of(error) or 0, 200) if error else 200)

    def _to_session(self, line: bytes, message: Message, request: Request) -> None:
        replies = [opened.response for opened in self._open.values() if opened.response.can_stream]
        is_part_of_a_request = bool(request.id) or request.method in (
            "notifications/message",
            "notifications/cancelled",
        )
        if self.listener and self.listener.is_open and not (is_part_of_a_request and len(replies) == 1):
            self.listener.send(line, message)
        elif replies:
            replies[0].send(line, message)
        elif len(line) <= _MAX_BACKLOG_LINE:
            self._backlog.append((line, message))
            self._backlog_bytes += len(line)
            while len(self._backlog) > _MAX_BACKLOG or self._backlog_bytes > _MAX_BACKLOG_BYTES:
                self._backlog_bytes -= len(self._backlog.popleft()[0])
