"""Runs queries in a process of low priority, where they cannot take the GIL from proxied traffic.

The process starts with the first query and ends when nobody has asked for a while, so an unused console costs nothing.
"""

import asyncio
import contextlib
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence

from msgspec.json import encode

_DEADLINE_SECONDS = 15
_IDLE_SECONDS = 60
_MAX_WAITING = 32


class QueryProcess:
    def __init__(self, locations: Sequence[str], token: str | None, trace_url: str | None) -> None:
        self._setup = encode([locations, token, trace_url]) + b"\n"
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._idle: asyncio.TimerHandle | None = None

    async def ask(self, name: str, parameters: list[tuple[str, str]]) -> tuple[int, bytes]:
        """An HTTP status and a JSON body."""
        if self._waiting >= _MAX_WAITING:
            return 503, encode({"error": f"{_MAX_WAITING} queries are waiting already. Try again shortly."})
        self._waiting += 1
        try:
            async with self._turn:
                return await self._ask_alone(encode([name, parameters]) + b"\n")
        except TimeoutError:
            return 504, encode({"error": f"The query took more than {_DEADLINE_SECONDS} s. Narrow it."})
        except (OSError, EOFError, ValueError):
            return 500, encode({"error": "The query process failed. The sidecar's log may say why."})
        finally:
            self._waiting -= 1

    async def close(self) -> None:
        process = self._process
        self._stop()
        if process:
            await process.wait()

    async def _ask_alone(self, question: bytes) -> tuple[int, bytes]:
        if self._idle:
            self._idle.cancel()
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                if self._process is None or self._process.returncode is not None:
                    self._process, question = await _start(), self._setup + question
                assert self._process.stdin and self._process.stdout
                self._process.stdin.write(question)
                status, size = map(int, (await self._process.stdout.readline()).split())
                answer = status, await self._process.stdout.readexactly(size)
        except BaseException:
            self._stop()  # or its late answer would go to the next question
            raise
        self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._stop)
        return answer

    def _stop(self) -> None:
        if self._idle:
            self._idle.cancel()
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        self._process = None


async def _start() -> Process:
    # It imports from where we do, and never from the working folder. A session of its own keeps Ctrl-C away from it.
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "mcp_sidecar.console.queries"),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=PIPE,
        stdout=PIPE,
        start_new_session=True,
    )
