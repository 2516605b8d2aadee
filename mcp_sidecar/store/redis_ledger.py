"""What the replicas of one server share. All of it is redacted or hashed, and all of it expires.

call:ID     a call's state           key:KEY     the calls that wait under a continuation key
lock:ID     who is changing it       holders     by call, the instance that watches its deadline
alive:NAME  an instance's heartbeat  tools       by tool, its last definition
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.tracking.call import ENDED, Call, dump, load
from mcp_sidecar.tracking.continuations import MAX_CANDIDATES

TIMEOUT = 2.0
HEARTBEAT_LIFE = 5
_LOCK_MILLISECONDS = 1500
_SPARE_SECONDS = 3600  # a state outlives its deadline, for whoever takes over from a dead holder
_LONG_SECONDS = 90 * 86400
_CONNECTIONS = 16
_UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Ledger:
    def __init__(self, url: str, server: str, instance: str) -> None:
        try:
            pool = BlockingConnectionPool.from_url(
                url if "://" in url else f"redis://{url}",
                max_connections=_CONNECTIONS,
                timeout=TIMEOUT,
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
                protocol=2,
            )
        except ValueError:
            raise UsageError("--redis-url: expected HOST:PORT, or a redis://, rediss:// or unix:// URL") from None
        self._redis: Any = Redis.from_pool(pool)
        self._prefix, self._instance = f"mcp-sidecar:1:{{{server}}}:", instance

    async def close(self) -> None:
        await self._redis.aclose()

    # Calls

    async def waiting_under(self, key: str) -> list[Call]:
        ids = await self._redis.srandmember(f"{self._prefix}key:{key}", MAX_CANDIDATES)
        states = await self._redis.mget([f"{self._prefix}call:{id.decode()}" for id in ids]) if ids else []
        return [call for call in map(load, states) if call and call.key == key and _can_be_continued(call)]

    async def claim(self, call: Call) -> bool:
        """Take a call from under its key. Of all who try, one succeeds."""
        return bool(await self._redis.srem(f"{self._prefix}key:{call.key}", call.id))

    async def lock_and_load(self, call_id: str) -> Call | None:
        while True:
            batch = self._redis.pipeline()
            batch.set(f"{self._prefix}lock:{call_id}", self._instance, nx=True, px=_LOCK_MILLISECONDS)
            is_locked, state = await batch.get(f"{self._prefix}call:{call_id}").execute()
            if is_locked:
                return load(state)
            await asyncio.sleep(0.005)

    async def save(self, call: Call, *, has_changed: bool, unlock: bool) -> None:
        batch, prefix = self._redis.pipeline(), self._prefix
        if has_changed:
            life = int(max(0.0, call.deadline - time.time())) + _SPARE_SECONDS
            batch.set(f"{prefix}call:{call.id}", dump(call), ex=life)
            if _can_be_continued(call):
                batch.sadd(f"{prefix}key:{call.key}", call.id).expire(f"{prefix}key:{call.key}", life)
            if call.state == ENDED:
                batch.hdel(f"{prefix}holders", call.id)
            else:
                batch.hset(f"{prefix}holders", call.id, self._instance).expire(f"{prefix}holders", _LONG_SECONDS)
        if unlock:
            batch.eval(_UNLOCK, 1, f"{prefix}lock:{call.id}", self._instance)
        await batch.execute()

    # Who holds what

    async def beat(self) -> None:
        await self._redis.set(f"{self._prefix}alive:{self._instance}", 1, ex=HEARTBEAT_LIFE)

    async def resign(self) -> None:
        await self._redis.delete(f"{self._prefix}alive:{self._instance}")

    async def holders_of(self, call_ids: Sequence[str]) -> list[str | None]:
        names = await self._redis.hmget(f"{self._prefix}holders", call_ids) if call_ids else []
        return [name and name.decode() for name in names]

    async def orphans(self, cursor: int, count: int) -> tuple[int, dict[str, str]]:
        """The next cursor, and by call the dead holder, for one page of all open calls."""
        cursor, page = await self._redis.hscan(f"{self._prefix}holders", cursor, count=count)
        names = list({name.decode() for name in page.values()} - {self._instance})
        beats = await self._redis.mget([f"{self._prefix}alive:{name}" for name in names]) if names else []
        dead = {name for name, beat in zip(names, beats, strict=True) if beat is None}
        return cursor, {id.decode(): name.decode() for id, name in page.items() if name.decode() in dead}

    async def state_of(self, call_id: str) -> Call | None:
        if call := load(await self._redis.get(f"{self._prefix}call:{call_id}")):
            return call
        await self._redis.hdel(f"{self._prefix}holders", call_id)
        return None

    # Tool definitions

    async def swap_definition(self, name: str, record: bytes) -> bytes | None:
        tools = f"{self._prefix}tools"
        batch = self._redis.pipeline().hget(tools, name).hset(tools, name, record).expire(tools, _LONG_SECONDS)
        before: bytes | None = (await batch.execute())[0]
        return before


def _can_be_continued(call: Call) -> bool:
    """A task can be polled after its end, but a call that has ended cannot be retried."""
    return call.key is not None and (call.state != ENDED or call.task_status is not None)
