"""A child for each client that shakes hands, capped and reaped when idle."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass

from mcp_sidecar.model import steady_clock
from mcp_sidecar.protocol.results import error_in
from mcp_sidecar.protocol.views import Message
from mcp_sidecar.proxy.bridge.channel import Channel, ChildOptions
from mcp_sidecar.proxy.bridge.response import Response
from mcp_sidecar.proxy.bridge.shared_child import BackOff
from mcp_sidecar.proxy.observer import Observer
from mcp_sidecar.settings import Settings
from mcp_sidecar.tracking.exchange import Origin

log = logging.getLogger(__name__)


@dataclass
class _Session:
    channel: Channel
    started: float
    used: float
    is_initialized: bool = False
    ending: str | None = None  # why we ended it


class SessionChildren:
    def __init__(self, settings: Settings, children: ChildOptions, observer: Observer) -> None:
        self._settings = settings
        self._children = children
        self._observer = observer
        self._sessions: dict[str, _Session] = {}
        self.back_off = BackOff()
        self._reaper = asyncio.create_task(self._reap())

    @property
    def is_full(self) -> bool:
        """A child that is ending has given up its place, but may take seconds to go, so those are capped too."""
        most = self._settings.max_children
        live = sum(session.ending is None for session in self._sessions.values())
        return live >= most or len(self._sessions) >= 2 * most

    def open(self, response: Response) -> Channel:
        """`response` is for the answer to `initialize`."""
        session_id = secrets.token_hex(16)
        now = time.monotonic()
        channel = Channel(self._children, is_shared=False)
        session = self._sessions[session_id] = _Session(channel, now, now)

        def initialized(message: Message) -> None:
            channel.on_answer = None
            session.is_initialized = True
            if error_in(message):
                response.headers = {}
                self.end(session_id, "refused")

        channel.on_answer = initialized
        channel.ended.add_done_callback(lambda _: self._ended(session_id))
        response.headers = {b"mcp-session-id": session_id.encode()}
        response.on_close = lambda: self.end(session_id, "closed")  # nobody else knows its id
        return channel

    def find(self, session_id: str) -> Channel | None:
        session = self._sessions.get(session_id)
        if session is None or not session.channel.is_usable:
            return None
        session.used = time.monotonic()
        return session.channel

    def end(self, session_id: str, why: str) -> None:
        if session := self._sessions.get(session_id):
            session.ending = session.ending or why
            session.channel.stop()

    def _ended(self, session_id: str) -> None:
        session = self._sessions.pop(session_id)
        if session.ending is None:
            self._observer.health.child_restarts += 1
            log.warning("a session's server process ended; its client will be told to initialize again")
            if not session.is_initialized:
                self.back_off.crashed(time.monotonic() - session.started)
        tracker = self._observer.tracker
        origin = Origin("http", session_id)
        self._observer.later(tracker.end_session, origin, session.ending or "crashed", steady_clock.now())

    async def _reap(self) -> None:
        while True:
            await asyncio.sleep(min(self._settings.child_idle / 4, 5))
            now = time.monotonic()
            for session_id, session in self._sessions.items():
                if session.channel.is_in_use:
                    session.used = now
                elif now - session.used > self._settings.child_idle:
                    self.end(session_id, "idle")

    async def close(self) -> None:
        self._reaper.cancel()
        for session_id in self._sessions:
            self.end(session_id, "closed")
        await asyncio.gather(*(session.channel.ended for session in self._sessions.values()))
