"""Everything that does not depend on the transport: the tracker, redaction, the sinks, the admin port, the console."""

import contextlib
import dataclasses
import gc
import logging
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from mcp_sidecar.app.admin import Admin
from mcp_sidecar.app.diagnostics import send_logs_to
from mcp_sidecar.app.pipeline import Pipeline
from mcp_sidecar.console.launcher import start_console
from mcp_sidecar.export.log import LogSink, Output
from mcp_sidecar.export.metrics import MetricsSink
from mcp_sidecar.export.otlp import otlp_sinks
from mcp_sidecar.export.otlp.sampling import sampler_from_environment
from mcp_sidecar.model import steady_clock
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.event import SCHEMA_VERSION, Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import container_limit
from mcp_sidecar.net.child import Launcher
from mcp_sidecar.net.pages import PageServer
from mcp_sidecar.proxy.observer import Observer
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.redaction.stream import StreamMasker
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address
from mcp_sidecar.store.chain import Chain
from mcp_sidecar.store.journal import Journal
from mcp_sidecar.store.key import load_key
from mcp_sidecar.store.local_calls import LocalCallStore
from mcp_sidecar.store.sink import StoreSink
from mcp_sidecar.tracking.tracker import Tracker

if TYPE_CHECKING:
    from mcp_sidecar.store.redis_calls import RedisCallStore

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 4.0
_BYTES_TRACKED = 8192  # the memory of one waiting call, one unanswered request and one session


@dataclasses.dataclass
class Core:
    settings: Settings
    server: str
    key: bytes
    health: Health
    redactor: Redactor
    metrics: MetricsSink | None
    observer: Observer
    stderr: Output
    exits: contextlib.AsyncExitStack
    announce_start: Callable[[], None]

    def launcher(self, command: Sequence[str], child_secrets: Sequence[str]) -> Launcher:
        return Launcher(command, lambda: StreamMasker(self.redactor, child_secrets), self.stderr.write, self.health)

    async def open_admin_and_console(self, is_ready: Callable[[], Awaitable[bool]]) -> dict[str, str]:
        """Starts the admin listener and the console, where they are on, and returns their URLs."""
        urls, settings = {}, self.settings
        if settings.console:
            try:
                with binding("--console", settings.console):
                    console = await start_console(settings)
            except _CannotBind as error:
                if settings.console != Settings.console:
                    raise
                log.warning("no console: %s", error)  # the default port is taken; traffic matters more
            else:
                self.exits.push_async_callback(console.close)
                urls["console"] = console.url
        if settings.admin and self.metrics:
            admin = PageServer(settings, Admin(self.metrics, self.observer, is_ready).page_for)
            with binding("--admin", settings.admin):
                await admin.listen(settings.admin)
            self.exits.push_async_callback(admin.close)
            urls["admin"] = admin.url
        return urls


class _CannotBind(UsageError):
    pass


@contextlib.contextmanager
def binding(flag: str, address: Address) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = str(error.strerror or error).rpartition(": ")[2].lower()
        raise _CannotBind(f"cannot listen on {address}: {cause}; choose another address with {flag}") from None


@contextlib.asynccontextmanager
async def running_core(
    settings: Settings, fallback_name: str, own_secrets: Sequence[str] = (), *, events_to_stderr: bool = False
) -> AsyncIterator[Core]:
    settings, health = _within_container(settings), Health()
    stderr = Output("stderr", sys.stderr.fileno(), health)
    async with contextlib.AsyncExitStack() as exits:
        exits.callback(stderr.close, 1.0)
        masks: list[Callable[[str], str]] = [str]  # the key is needed for redaction, and loading it may log
        send_logs_to(stderr, lambda text: masks[-1](text))
        key = load_key(settings)
        redactor = Redactor(settings, key, health, own_secrets)
        masks.append(redactor.text)
        server = settings.server_name(redactor.text(fallback_name))
        instance = f"{socket.gethostname()}-{secrets.token_hex(4)}"

        pipeline = Pipeline(redactor, Chain(key), health)
        if settings.hub:
            from mcp_sidecar.export.shipping.shipper import Shipper

            exits.callback(Shipper(settings, server, instance, health).close)
        journal = Journal(settings.state_dir, server, instance) if settings.store and not events_to_stderr else None
        if journal:
            exits.callback(journal.close)
        exits.callback(pipeline.close, _FLUSH_SECONDS)
        blank = Event(SCHEMA_VERSION, "", datetime.now(UTC), server, instance, release=settings.release)
        pipeline.begin(blank)
        exits.callback(pipeline.end, blank)
        metrics = (
            MetricsSink(settings, server, health, lambda: tracker.snapshot(steady_clock.now()))
            if settings.admin
            else None
        )
        store = StoreSink(settings, server, instance, health, key) if settings.store else None
        pipeline.sinks += (sink for sink in (metrics, store) if sink)
        pipeline.sinks += otlp_sinks(server, instance, health)
        events_out = stderr if events_to_stderr else Output("stdout", sys.stdout.fileno(), health, journal)
        pipeline.sinks.append(LogSink(events_out))

        local_calls = LocalCallStore(store, pipeline.flush)
        replicas = _replicas(settings, server, instance, local_calls, health)
        call_store = replicas or local_calls
        tracker: Tracker = Tracker(
            settings,
            server,
            instance,
            pipeline.publish,
            sampler_from_environment(),
            call_store,
            redactor.text,
            # A key that was made here is not the other replicas' key.
            secret=key if settings.key or settings.key_file or not replicas else None,
            defer=lambda step: observer.soon(step),
        )
        observer: Observer = Observer(tracker, pipeline.flush, health)
        exits.callback(observer.close)
        if replicas:
            observer.find_elsewhere = replicas.find
            replicas.start(observer.now)
            exits.push_async_callback(replicas.close)
        exits.callback(observer.catch_up)
        waits_are_kept = bool(store or replicas) and not events_to_stderr
        exits.callback(lambda: observer.later(tracker.shut_down, steady_clock.now(), waits_are_kept))
        observer.later(local_calls.recover, call_store, journal, steady_clock.now())
        yield Core(settings, server, key, health, redactor, metrics, observer, stderr, exits, pipeline.announce_start)


def _within_container(settings: Settings) -> Settings:
    """Half the container's memory may go to buffers, so open calls and sessions get a quarter."""
    fitting = (container_limit() or sys.maxsize) // 4 // _BYTES_TRACKED
    return dataclasses.replace(settings, max_tracked=min(settings.max_tracked, fitting))


def _replicas(
    settings: Settings, server: str, instance: str, local_calls: LocalCallStore, health: Health
) -> "RedisCallStore | None":
    if not settings.redis_url:
        return None
    from mcp_sidecar.store.redis_calls import RedisCallStore

    return RedisCallStore(settings.redis_url, server, instance, local_calls, health)


def tune_garbage_collector() -> None:
    """Start-up is over. What it built lives for ever, and traffic makes next to no cycles, so collect seldom."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)


def run_loop(main: Coroutine[Any, Any, int]) -> int:
    if sys.platform == "win32":
        main.close()
        raise UsageError("the sidecar needs POSIX signals and process groups: on Windows, run it in WSL or a container")
    import uvloop

    return uvloop.run(main)
