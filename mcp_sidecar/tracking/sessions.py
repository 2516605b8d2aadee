"""Scopes in which JSON-RPC ids mean something, and what a handshake settled for them."""

import functools
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Final

from mcp_sidecar.model.event import Event
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.tracking.exchange import Exchange, Origin

_USUAL_ID_LENGTH: Final = 256
_recent_ref: Final = functools.lru_cache(maxsize=256)(ref_of)  # each exchange needs it several times


class OpenRequests(dict[Hashable, list[Exchange]]):
    """By id, oldest first: a client may reuse an id."""

    __slots__ = ()

    def add(self, exchange: Exchange) -> None:
        self.setdefault(exchange.id, []).append(exchange)

    def remove(self, exchange: Exchange) -> None:
        same_id = self.get(exchange.id)
        if same_id and exchange in same_id:
            same_id.remove(exchange)
            if not same_id:
                del self[exchange.id]

    def all(self) -> list[Exchange]:
        return [exchange for same_id in self.values() for exchange in same_id]


@dataclass(slots=True)
class Session:
    scope: str
    seen: float
    from_client: OpenRequests = field(default_factory=OpenRequests)
    from_server: OpenRequests = field(default_factory=OpenRequests)
    # Until the server accepts it, it lives only while it has open requests, so invented ids cost nothing.
    is_accepted: bool = False
    listeners: int = 0  # open streams on which any of its answers may come
    resumptions: int = 0  # those of them that carry on a broken stream
    started: float | None = None
    handshake: Event | None = None
    capabilities: tuple[str, ...] | None = None


def scope_of(origin: Origin) -> str:
    """A session's ref. Without a session, a caller's requests still need a scope: for cancellations and answers."""
    if not origin.session_id:
        return "caller:" + origin.identity.caller_key
    return (_recent_ref if len(origin.session_id) <= _USUAL_ID_LENGTH else ref_of)(origin.session_id)


class Sessions:
    def __init__(self) -> None:
        self._by_scope = OrderedDict[str, Session]()  # the longest unseen first
        self.accepted = 0

    def __len__(self) -> int:
        return len(self._by_scope)

    def get(self, scope: str | None) -> Session | None:
        return self._by_scope.get(scope or "")

    def touch(self, scope: str, now: float) -> Session:
        session = self._by_scope.get(scope)
        if session is None:
            session = self._by_scope[scope] = Session(scope, now)
        else:
            session.seen = now
            self._by_scope.move_to_end(scope)
        return session

    def accept(self, session: Session) -> None:
        self.accepted += not session.is_accepted
        session.is_accepted = True

    def release(self, session: Session) -> None:
        if not (session.is_accepted or session.from_client or session.from_server or session.listeners):
            self.drop(session)

    def drop(self, session: Session) -> None:
        if self._by_scope.get(session.scope) is session:
            del self._by_scope[session.scope]
            self.accepted -= session.is_accepted

    def oldest(self) -> Session | None:
        return next(iter(self._by_scope.values()), None)
