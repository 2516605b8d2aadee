"""Holds the console's port, and runs the console in a child process while someone uses it.

This is all of the console that the proxy loads. It never accepts a connection: when one arrives, it starts the child,
which inherits the listening socket. The child ends when it has been idle for a while, or when its stdin closes, which
happens even if the proxy is killed. Connections that arrive in between wait in the socket's backlog.

The child goes on serving if the proxy hangs, so it gets a heartbeat on its stdin, and tells the page when that stops.
"""

import asyncio
import contextlib
import logging
import os
import socket
import sys
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Sequence

from msgspec.json import encode

from mcp_sidecar.console.options import Options, Setup
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.host_guard import is_loopback
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address

log = logging.getLogger(__name__)

READY = b"ready\n"
_IDLE_SECONDS = 60.0
_RETRY_SECONDS = 1.0
_HEARTBEAT_SECONDS = 1.0
_BACKLOG = 128


class Console:
    def __init__(self, url: str, sockets: list[socket.socket], setup: Setup) -> None:
        self.url = url
        self._sockets = sockets
        self._setup = setup
        self._task = asyncio.create_task(self._serve())

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        for listening in self._sockets:
            listening.close()

    async def _serve(self) -> None:
        while True:
            await self._wait_for_visitor()
            try:
                has_served = await self._run_child()
            except (OSError, ValueError) as error:
                log.warning("the console's process failed: %s", error)
                has_served = False
            if not has_served:
                self._turn_visitors_away()
                await asyncio.sleep(_RETRY_SECONDS)

    async def _wait_for_visitor(self) -> None:
        loop = asyncio.get_running_loop()
        has_visitor = asyncio.Event()
        for listening in self._sockets:
            loop.add_reader(listening, has_visitor.set)
        try:
            await has_visitor.wait()
        finally:
            for listening in self._sockets:
                loop.remove_reader(listening)

    async def _run_child(self) -> bool:
        """Returns when the child has ended, and says whether it got as far as serving."""
        # It imports from where we do, never from the working folder. A session of its own keeps Ctrl-C away from it.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MCP_SIDECAR_")}
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "mcp_sidecar.console.server"),
            env=inherited | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            pass_fds=self._setup.sockets,
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        has_served = False
        child.stdin.write(encode(self._setup) + b"\n")
        heartbeat = asyncio.create_task(_send_heartbeats(child.stdin))
        try:
            async for line in child.stdout:
                if line == READY:
                    has_served = True
                else:
                    log.warning("console: %s", line.decode(errors="replace").rstrip())
            if status := await child.wait():
                log.warning("the console's process ended with status %d; the next visit starts another", status)
        finally:
            heartbeat.cancel()
            child.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        return has_served

    def _turn_visitors_away(self) -> None:
        """Left in the backlog, they would start a child that cannot serve again and again."""
        for listening in self._sockets:
            with contextlib.suppress(OSError):
                for _ in range(_BACKLOG):
                    listening.accept()[0].close()


async def _send_heartbeats(pipe: asyncio.StreamWriter) -> None:
    while not pipe.is_closing():
        pipe.write(b"\n")
        await asyncio.sleep(_HEARTBEAT_SECONDS)


async def start_console(settings: Settings, locations: Sequence[str] = ()) -> Console:
    """Serve the stores and sidecars at `locations`, by default the state folder. A taken port raises OSError."""
    address = checked_address(settings)
    if not locations and settings.store:
        locations = [str(settings.state_dir.absolute())]
    sockets = await _listen(address)
    url = f"http://{Address(address.host, sockets[0].getsockname()[1])}"
    descriptors = [listening.fileno() for listening in sockets]
    return Console(url, sockets, Setup(descriptors, list(locations), Options.of(settings), _IDLE_SECONDS))


def checked_address(settings: Settings) -> Address:
    """The console's address, provided that it is safe to serve there."""
    address = settings.console
    if address is None:
        raise UsageError("--console is off: give it an address, such as 127.0.0.1:9465")
    if not is_loopback(address.host) and not settings.console_token:
        raise UsageError(f"the console on {address} would be open to the network: set --console-token, or use loopback")
    return address


async def _listen(address: Address) -> list[socket.socket]:
    """The event loop resolves and binds, so that an address means here what it means for `--listen`."""
    loop = asyncio.get_running_loop()
    bound = await loop.create_server(asyncio.Protocol, address.bind_host, address.port, start_serving=False)
    with contextlib.closing(bound):
        sockets = [socket.socket(fileno=os.dup(each.fileno())) for each in bound.sockets]
    for listening in sockets:
        listening.setblocking(False)
        listening.listen(_BACKLOG)
    return sockets
