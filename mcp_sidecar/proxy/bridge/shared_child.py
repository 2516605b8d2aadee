"""Keeps the one child that stateless clients share, and finds out whether it is new enough for them."""

import asyncio
import logging
import time

import msgspec

from mcp_sidecar import __version__
from mcp_sidecar.model.revisions import FIRST_STATELESS_REVISION, HANDSHAKE_REVISIONS
from mcp_sidecar.protocol import error_codes as codes
from mcp_sidecar.protocol.results import error_in, read_greeting
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.proxy.bridge.channel import Channel, ChildOptions

log = logging.getLogger(__name__)

# An older server may say nothing at all to a request that it does not know.
_PROBE_SECONDS = 8.0
_FIRST_DELAY = 0.2
_LONGEST_DELAY = 30.0
_STABLE_AFTER = 10.0
_US = {"name": "mcp-sidecar", "version": __version__}
_DISCOVER: dict[str, object] = {
    "method": "server/discover",
    "params": {
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": FIRST_STATELESS_REVISION,
            "io.modelcontextprotocol/clientInfo": _US,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    },
}
_INITIALIZE: dict[str, object] = {
    "method": "initialize",
    "params": {"protocolVersion": HANDSHAKE_REVISIONS[0], "capabilities": {}, "clientInfo": _US},
}


class BackOff:
    def __init__(self) -> None:
        self._delay = self._until = 0.0

    def crashed(self, lived: float) -> float:
        """Returns the seconds until the next start."""
        self._delay = _FIRST_DELAY if lived > _STABLE_AFTER else min(_LONGEST_DELAY, self._delay * 2 or _FIRST_DELAY)
        self._until = time.monotonic() + self._delay
        return self._delay

    @property
    def remaining(self) -> float:
        return max(0.0, self._until - time.monotonic())


class SharedChild:
    def __init__(self, children: ChildOptions) -> None:
        self._children = children
        self._health = children.launcher.health
        self._running: Channel | None = None
        self.back_off = BackOff()
        self.channel: Channel | None = None  # set while it is up and stateless
        self.needs_handshake = False
        self.is_probed = asyncio.Event()  # one of the two above is set
        self._supervisor = asyncio.create_task(self._supervise())

    async def _supervise(self) -> None:
        unanswered_probes = 0
        was_stateless = False
        while not self.needs_handshake:
            started = time.monotonic()
            # Some older servers crash on a method that they do not know, which looks like a server that cannot start.
            answered = await self._run_once(
                _INITIALIZE if unanswered_probes % 3 == 2 and not was_stateless else _DISCOVER
            )
            unanswered_probes = 0 if answered else unanswered_probes + 1
            was_stateless = was_stateless or answered
            if not self.needs_handshake:
                delay = self.back_off.crashed(time.monotonic() - started)
                self._health.child_restarts += 1
                log.warning("the server process ended, and starts again in %.1f s", delay)
                await asyncio.sleep(delay)

    async def _run_once(self, probe: dict[str, object]) -> bool:
        """Returns, once the child has ended, whether it had answered."""
        channel = self._running = Channel(self._children, is_shared=True)
        silence = asyncio.get_running_loop().call_later(_PROBE_SECONDS, self._probed, None)

        def heard(message: Message) -> None:
            silence.cancel()
            channel.on_answer = None
            self._probed(channel if probe is _DISCOVER and _is_stateless_answer(message) else None)
            if self.needs_handshake:
                channel.stop()

        channel.on_answer = heard
        channel.write(msgspec.json.encode({"jsonrpc": "2.0", "id": 0} | probe))
        try:
            await asyncio.shield(channel.ended)
        finally:
            silence.cancel()
        answered = channel.on_answer is None
        if not (answered and self.needs_handshake):
            self.channel = None
            self.needs_handshake = False
            self.is_probed.clear()
        return answered

    def _probed(self, channel: Channel | None) -> None:
        self.channel = channel
        self.needs_handshake = channel is None
        self.is_probed.set()

    async def close(self) -> None:
        self._supervisor.cancel()
        if self._running:
            self._running.stop()
            await self._running.ended


def _is_stateless_answer(message: Message) -> bool:
    if error := error_in(message):
        return codes.final_code(error) in (codes.UNSUPPORTED_VERSION, codes.MISSING_CAPABILITY)
    return read_greeting(message.result).supported_versions is not None
