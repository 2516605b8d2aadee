"""The demo's child processes: the real `mcp-sidecar run`, and for a fleet the real `mcp-sidecar hub`."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator, Callable

import msgspec

from mcp_sidecar.demo.screen import Screen
from mcp_sidecar.net.spawn import spawn_options

_MAX_LINE = 2**24


class Addresses(msgspec.Struct):
    """From the line that a sidecar or a hub logs once it serves."""

    listen: str
    admin: str | None = None
    console: str | None = None


class StartError(Exception):
    """The child ended before it served, and has said why."""

    def __init__(self, status: int) -> None:
        self.status = status


class Child:
    def __init__(
        self, process: asyncio.subprocess.Process, addresses: Addresses, output: asyncio.Future[object]
    ) -> None:
        self.addresses = addresses
        self.output = output  # done when the child has ended
        self._process = process

    async def stop(self) -> int:
        """Returns its exit status."""
        with contextlib.suppress(ProcessLookupError):
            self._process.terminate()
        await self.output
        return await self._process.wait()


async def _relay(stream: asyncio.StreamReader | None, show: Callable[[bytes], None]) -> None:
    if stream:
        async for line in stream:
            show(line)


async def _wait_until_serving(process: asyncio.subprocess.Process, screen: Screen) -> Addresses:
    assert process.stderr
    async for line in process.stderr:
        try:
            return msgspec.json.decode(line, type=Addresses)
        except msgspec.DecodeError:
            screen.show_diagnostic(line)
    raise StartError(await process.wait())


@contextlib.asynccontextmanager
async def running(arguments: list[str], screen: Screen, stdout: int | None) -> AsyncIterator[Child]:
    """`stdout` is as for `subprocess`. What comes through a pipe goes to the screen."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "mcp_sidecar", *arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=stdout,
        stderr=asyncio.subprocess.PIPE,
        limit=_MAX_LINE,
        # Ctrl-C does not reach the child, so the clients can stop first.
        **spawn_options(signal.SIGTERM),
    )

    async def relay_output() -> object:
        events = _relay(process.stdout, screen.show_event)
        return await asyncio.gather(events, _relay(process.stderr, screen.show_diagnostic))

    try:
        addresses = await _wait_until_serving(process, screen)
        yield Child(process, addresses, asyncio.create_task(relay_output()))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
