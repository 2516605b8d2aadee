"""The real `mcp-sidecar run`, as the demo's only child process."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator

import msgspec

from mcp_sidecar.demo.screen import Screen
from mcp_sidecar.net.spawn import spawn_options

_MAX_LINE = 2**24


class _Ready(msgspec.Struct):
    listen: str
    admin: str | None = None
    console: str | None = None


class SidecarProcess:
    def __init__(self, process: asyncio.subprocess.Process, screen: Screen) -> None:
        self.process = process
        self._screen = screen

    async def addresses(self) -> dict[str, str] | None:
        """Where it listens, or None if it ended first, having said why."""
        assert self.process.stderr
        async for line in self.process.stderr:
            try:
                return msgspec.structs.asdict(msgspec.json.decode(line, type=_Ready))
            except msgspec.DecodeError:
                self._screen.say(line.decode().rstrip())
        return None

    async def relay_output(self) -> None:
        """Returns when the sidecar has ended."""
        await asyncio.gather(self._relay_events(), self._relay_diagnostics())

    async def _relay_events(self) -> None:
        if self.process.stdout:
            async for line in self.process.stdout:
                self._screen.show_event(line)

    async def _relay_diagnostics(self) -> None:
        assert self.process.stderr
        async for line in self.process.stderr:
            self._screen.say(line.decode().rstrip())

    def terminate(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.terminate()


@contextlib.asynccontextmanager
async def running_sidecar(flags: list[str], screen: Screen) -> AsyncIterator[SidecarProcess]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "mcp_sidecar", "run", *flags),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE if screen.interactive else None,
        stderr=asyncio.subprocess.PIPE,
        limit=_MAX_LINE,
        # Out of reach of Ctrl-C, so that the clients stop first.
        **spawn_options(signal.SIGTERM),
    )
    try:
        yield SidecarProcess(process, screen)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
