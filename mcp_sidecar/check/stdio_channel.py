"""A server that we start, and speak to on its standard streams."""

import asyncio
import json
import re
from collections.abc import Sequence

from mcp_sidecar.check.replies import MAX_MESSAGE_BYTES, Json, Listener, Reply, parse_object
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.child import Child, Launcher
from mcp_sidecar.net.lines import LineReader
from mcp_sidecar.protocol.messages import is_stray_line, read_messages

ENDED = "the server ended"

_MAX_STRAY_LINES = 5
_STDERR_SECONDS = 0.5  # how long stderr may lag behind the end of stdout
_ERROR = re.compile(r"[\w.]*(Error|Exception)\b")


class StdioChannel:
    _child: Child
    _reader: asyncio.Task[None]

    def __init__(self, listener: Listener, stray_lines: list[str]) -> None:
        self._listener = listener
        self._stray_lines = stray_lines
        self._waiting: dict[str, asyncio.Future[Reply]] = {}
        self._received = asyncio.Queue[Json | None]()  # None when stdout has ended
        self._stderr = LineReader(MAX_MESSAGE_BYTES)
        self._last_error = ""

    @classmethod
    async def start(cls, command: Sequence[str], listener: Listener, stray_lines: list[str]) -> "StdioChannel":
        """The first lines on stdout that are not JSON-RPC are added to `stray_lines`."""
        channel = cls(listener, stray_lines)
        launcher = Launcher(command, None, channel._on_stderr, Health())
        channel._child = await launcher.launch(channel._on_line, MAX_MESSAGE_BYTES)
        channel._child.stdout_closed.add_done_callback(lambda _: channel._received.put_nowait(None))
        channel._reader = asyncio.create_task(channel._read_messages())
        return channel

    @property
    def has_ended(self) -> bool:
        return self._reader.done()

    async def send(self, message: Json, headers: dict[str, str]) -> Reply:
        if self.has_ended:
            return self._ended()
        self._child.write(json.dumps(message).encode() + b"\n")
        if "id" not in message or "method" not in message:
            return Reply()
        answer = self._waiting[str(message["id"])] = asyncio.Future[Reply]()
        return await answer

    async def close(self) -> None:
        await self._child.stop()
        self._reader.cancel()

    def _ended(self) -> Reply:
        return Reply(lost=ENDED + (f", saying: {self._last_error}" if self._last_error else ""))

    def _on_line(self, line: bytes, is_whole: bool) -> None:
        if not is_whole:
            if line.endswith(b"\n"):
                self._note_stray(f"(a line of more than {MAX_MESSAGE_BYTES // 2**20} MiB)")
        elif is_stray_line(line, read_messages(line)[1]):
            self._note_stray(line.decode(errors="replace").strip())
        else:
            self._received.put_nowait(parse_object(line))

    def _note_stray(self, line: str) -> None:
        if len(self._stray_lines) < _MAX_STRAY_LINES:
            self._stray_lines.append(line)

    async def _read_messages(self) -> None:
        while (message := await self._received.get()) is not None:
            if "method" in message:
                await self._listener(message)
            elif "result" in message or "error" in message:
                self._deliver(str(message.get("id")), Reply(message))
        await asyncio.wait([self._child.ended], timeout=_STDERR_SECONDS)
        for id in list(self._waiting):
            self._deliver(id, self._ended())

    def _deliver(self, id: str, reply: Reply) -> None:
        answer = self._waiting.pop(id, None)
        if answer and not answer.done():
            answer.set_result(reply)

    def _on_stderr(self, chunk: bytes) -> None:
        for line, _ in self._stderr.feed(chunk):
            text = line.decode(errors="replace").strip()
            # Node ends a crash with a stack and its own version, which say less than the error above them.
            if _ERROR.match(text) or (text and not _ERROR.match(self._last_error)):
                self._last_error = text
