"""The keys that the replicas of one server share in Redis. All of it is redacted or hashed, and all of it expires.

call:ID     a call's state           key:KEY     the calls that wait under a continuation key
lock:ID     who is changing it       holders     by open call, its owner: the instance that watches its deadline
alive:NAME  an instance's heartbeat  tools       by tool, its last definition
gap         when a replica last noticed that it was cut off, or that state was lost
"""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import BlockingConnectionPool, Redis

from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.tracking.call import Call
from mcp_sidecar.tracking.continuations import MAX_CANDIDATES
from mcp_sidecar.tracking.saved import dump, load
from mcp_sidecar.tracking.states import ENDED
from mcp_sidecar.tracking.waiting import can_be_continued

TIMEOUT = 2.0
HEARTBEAT_LIFE = 5
_LOCK_MILLISECONDS = 1500
_SPARE_SECONDS = 3600  # a state outlives its deadline, for whoever takes over from a dead owner
_LONG_SECONDS = 90 * 86400
_CONNECTIONS = 16
_UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_BAD_URL = (
    "--redis-url: expected HOST:PORT, or a redis://, rediss:// or unix:// URL."
    " In a password, write / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and % as %25"
)


class RedisState:
    def __init__(self, url: str, server: str, instance: str) -> None:
        self._pool = _pool_for(url if "://" in url else f"redis://{url}")
        self._redis: Any = Redis.from_pool(self._pool)
        self._prefix = f"mcp-sidecar:1:{{{server}}}:"
        self._instance = instance

    async def reconnect(self) -> None:
        """After a failover, open connections still lead to the old primary. New ones look its address up again."""
        await self._pool.disconnect(inuse_connections=False)

    async def close(self) -> None:
        await self._redis.aclose()

    # Calls

    async def waiting_under(self, key: str) -> list[Call]:
        ids = await self._redis.srandmember(f"{self._prefix}key:{key}", MAX_CANDIDATES)
        states = await self._redis.mget([f"{self._prefix}call:{id.decode()}" for id in ids]) if ids else []
        calls = filter(None, map(_load, states))
        return [call for call in calls if call.wait and call.wait.key == key and can_be_continued(call)]

    async def claim(self, call: Call) -> bool:
        """Takes a call from under its key. Of all who try, one succeeds."""
        return bool(call.wait and await self._redis.srem(f"{self._prefix}key:{call.wait.key}", call.id))

    async def lock_and_load(self, call_id: str) -> Call | None:
        while True:
            batch = self._redis.pipeline()
            batch.set(f"{self._prefix}lock:{call_id}", self._instance, nx=True, px=_LOCK_MILLISECONDS)
            is_locked, state = await batch.get(f"{self._prefix}call:{call_id}").execute()
            if is_locked:
                return _load(state)
            await asyncio.sleep(0.005)

    async def save(self, call: Call, *, has_changed: bool, unlock: bool) -> None:
        batch = self._redis.pipeline()
        prefix = self._prefix
        if has_changed:
            life = _SPARE_SECONDS + (int(max(0.0, call.wait.deadline - steady_clock.now())) if call.wait else 0)
            batch.set(f"{prefix}call:{call.id}", dump(call, steady_clock.wall_offset()), ex=life)
            if call.wait and can_be_continued(call):
                batch.sadd(f"{prefix}key:{call.wait.key}", call.id).expire(f"{prefix}key:{call.wait.key}", life)
            if call.state == ENDED:
                batch.hdel(f"{prefix}holders", call.id)
            else:
                batch.hset(f"{prefix}holders", call.id, self._instance).expire(f"{prefix}holders", _LONG_SECONDS)
        if unlock:
            batch.eval(_UNLOCK, 1, f"{prefix}lock:{call.id}", self._instance)
        await batch.execute()

    async def state_of(self, call_id: str) -> Call | None:
        if call := _load(await self._redis.get(f"{self._prefix}call:{call_id}")):
            return call
        await self._redis.hdel(f"{self._prefix}holders", call_id)
        return None

    # Who is alive, and who owns what

    async def heartbeat(self) -> float | None:
        """Returns the wall-clock time of the last gap: 0 if there was none, and None if Redis is empty."""
        batch = self._redis.pipeline()
        batch.set(f"{self._prefix}alive:{self._instance}", 1, ex=HEARTBEAT_LIFE)
        batch.get(f"{self._prefix}gap")
        batch.set(f"{self._prefix}gap", 0, nx=True).expire(f"{self._prefix}gap", _LONG_SECONDS)
        gap = (await batch.execute())[1]
        return None if gap is None else float(gap)

    async def announce_gap(self, wall_time: float) -> None:
        await self._redis.set(f"{self._prefix}gap", wall_time, ex=_LONG_SECONDS)

    async def resign(self) -> None:
        await self._redis.delete(f"{self._prefix}alive:{self._instance}")

    async def owners_of(self, call_ids: Sequence[str]) -> list[str | None]:
        names = await self._redis.hmget(f"{self._prefix}holders", call_ids) if call_ids else []
        return [name and name.decode() for name in names]

    async def orphans(self, cursor: int, count: int) -> tuple[int, dict[str, str]]:
        """The next cursor, and by call the dead owner, for one page of all open calls."""
        cursor, page = await self._redis.hscan(f"{self._prefix}holders", cursor, count=count)
        names = list({name.decode() for name in page.values()} - {self._instance})
        beats = await self._redis.mget([f"{self._prefix}alive:{name}" for name in names]) if names else []
        dead = {name for name, beat in zip(names, beats, strict=True) if beat is None}
        return cursor, {id.decode(): name.decode() for id, name in page.items() if name.decode() in dead}

    # Tool definitions

    async def swap_definition(self, name: str, record: bytes) -> bytes | None:
        tools = f"{self._prefix}tools"
        batch = self._redis.pipeline().hget(tools, name).hset(tools, name, record).expire(tools, _LONG_SECONDS)
        before: bytes | None = (await batch.execute())[0]
        return before


def _load(state: bytes | None) -> Call | None:
    return load(state, steady_clock.wall_offset())


def _pool_for(url: str) -> BlockingConnectionPool:
    try:
        parts = urlsplit(url)
        # A bare / ? or # ends the authority, and the start of the password would then be taken for a port.
        if parts.scheme != "unix" and "@" in parts.path + parts.query + parts.fragment and "@" not in parts.netloc:
            raise UsageError(_BAD_URL)
        return BlockingConnectionPool.from_url(
            url,
            max_connections=_CONNECTIONS,
            timeout=TIMEOUT,
            socket_timeout=TIMEOUT,
            socket_connect_timeout=TIMEOUT,
            protocol=2,
        )
    except ValueError:
        raise UsageError(_BAD_URL) from None
