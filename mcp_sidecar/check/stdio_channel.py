"""A server that we start, and speak to on its standard streams."""

import asyncio
import contextlib
import json
import os
import re
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence

from mcp_sidecar.check.replies import MAX_MESSAGE_BYTES, Json, Listener, Reply, parse_object
from mcp_sidecar.model.errors import UsageError

ENDED = "the server ended"

_GRACE_SECONDS = 2
_MAX_NOISE = 5
_ERROR = re.compile(r"[\w.]*(Error|Exception)\b")


class StdioChannel:
    def __init__(self, process: Process, listener: Listener, noise: list[str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._listener, self._noise = process, process.stdin, listener, noise
        self._waiting: dict[str, asyncio.Future[Reply]] = {}
        self._last_words = ""
        self._diagnostics = asyncio.create_task(self._read_stderr(process.stderr))
        self._messages = asyncio.create_task(self._read_stdout(process.stdout))

    @classmethod
    async def start(cls, command: Sequence[str], listener: Listener, noise: list[str]) -> "StdioChannel":
        """The first lines on stdout that are not JSON-RPC are added to `noise`."""
        # A client's tokens are no business of the server that it starts.
        env = {name: value for name, value in os.environ.items() if not name.startswith("MCP_SIDECAR_CHECK_")}
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, limit=MAX_MESSAGE_BYTES, start_new_session=True
            )
        except OSError as error:
            raise UsageError(f"cannot start {command[0]}: {error.strerror}; check the command after --") from None
        return cls(process, listener, noise)

    @property
    def has_ended(self) -> bool:
        return self._messages.done()

    async def send(self, message: Json, headers: dict[str, str]) -> Reply:
        if self.has_ended:
            return self._ended()
        self._stdin.write(json.dumps(message).encode() + b"\n")
        if "id" not in message or "method" not in message:
            return Reply()
        answer = self._waiting[str(message["id"])] = asyncio.Future[Reply]()
        return await answer

    async def close(self) -> None:
        self._stdin.close()
        for ending in (signal.SIGTERM, signal.SIGKILL):
            await asyncio.wait([self._messages], timeout=_GRACE_SECONDS)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, ending)  # with whatever it started
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _GRACE_SECONDS)
        self._messages.cancel()
        self._diagnostics.cancel()

    def _ended(self) -> Reply:
        return Reply(lost=ENDED + (f", saying: {self._last_words}" if self._last_words else ""))

    async def _read_stdout(self, stdout: asyncio.StreamReader) -> None:
        while line := await _read_line(stdout):
            message = parse_object(line)
            if "method" in message:
                await self._listener(message)
            elif "result" in message or "error" in message:
                self._deliver(str(message.get("id")), Reply(message))
            elif line.strip() and len(self._noise) < _MAX_NOISE:
                self._noise.append(line.decode(errors="replace").strip())
        await asyncio.wait([self._diagnostics], timeout=0.5)
        for id in list(self._waiting):
            self._deliver(id, self._ended())

    def _deliver(self, id: str, reply: Reply) -> None:
        answer = self._waiting.pop(id, None)
        if answer and not answer.done():
            answer.set_result(reply)

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while line := await _read_line(stderr):
            text = line.decode(errors="replace").strip()
            # Node ends a crash with a stack and its own version, which say less than the error above them.
            if _ERROR.match(text) or (text and not _ERROR.match(self._last_words)):
                self._last_words = text


async def _read_line(stream: asyncio.StreamReader) -> bytes:
    try:
        return await stream.readline()
    except ValueError:
        return f"(a line of more than {MAX_MESSAGE_BYTES // 2**20} MiB)".encode()
