"""The demo's traffic alone: `python -m mcp_sidecar.demo.traffic --url URL`."""

import asyncio
import contextlib
import itertools
import logging
import signal
from collections.abc import Iterator

import click

from mcp_sidecar.demo.options import bad_share_option, duration_option, parsed, rate_option
from mcp_sidecar.demo.runs import MISTAKES, OPENING, ROTATION, Run, ToolCall
from mcp_sidecar.settings import values

_MAX_OPEN_RUNS = 100
_GRACE_SECONDS = 5

_log = logging.getLogger(__name__)


def _mistakes(share: float) -> Iterator[ToolCall | None]:
    """Evenly spaced, so that a short demo has the share that a long one has."""
    choices = itertools.cycle(MISTAKES)
    for number in itertools.count(1):
        yield next(choices) if int(number * share) > int((number - 1) * share) else None


class Traffic:
    def __init__(self, url: str, rate: float, bad_share: float) -> None:
        self.completed_runs = 0
        self._url = url
        self._rate = rate
        self._mistakes = _mistakes(bad_share)
        self._open: set[asyncio.Task[None]] = set()
        self._failing = False

    async def run(self, stop: asyncio.Event, duration: float | None) -> None:
        """Until `stop`, which cuts the open runs off, or for `duration`, which lets them end."""
        starter = asyncio.create_task(self._start_runs())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), duration)
        starter.cancel()
        if self._open and not stop.is_set():
            await asyncio.wait(self._open, timeout=_GRACE_SECONDS)
        for task in self._open:
            task.cancel()
        await asyncio.gather(starter, *self._open, return_exceptions=True)

    async def _start_runs(self) -> None:
        # One of each kind at once, so that every view has something to show within seconds.
        for run in OPENING:
            self._start(run, itertools.chain([None], self._mistakes))
        for run in itertools.cycle(ROTATION):
            await asyncio.sleep(len(run.calls) / self._rate)
            if len(self._open) < _MAX_OPEN_RUNS:
                self._start(run, self._mistakes)

    def _start(self, run: Run, mistakes: Iterator[ToolCall | None]) -> None:
        task = asyncio.create_task(self._play(run, mistakes))
        self._open.add(task)
        task.add_done_callback(self._open.discard)

    async def _play(self, run: Run, mistakes: Iterator[ToolCall | None]) -> None:
        try:
            await run.play(self._url, mistakes)
        except Exception as error:  # the server may be starting or restarting: say so once, and go on
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not self._failing:
                _log.warning("A run against %s failed: %s", self._url, str(error) or type(error).__name__)
            self._failing = True
        else:
            self._failing = False
            self.completed_runs += 1


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def quieten_sdk() -> None:
    """The SDK logs a traceback for each failure that the demo provokes on purpose."""
    for name in ("mcp", "client", "uvicorn"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def _endpoint(text: str) -> str:
    target = values.upstream(text)
    return str(target) if target.path.strip("/") else f"{str(target).rstrip('/')}/mcp"


@click.command()
@click.option("--url", required=True, callback=parsed(_endpoint), help="The sample server, or a sidecar before it.")
@duration_option
@rate_option
@bad_share_option
def main(url: str, duration: float | None, rate: float, bad_share: float) -> None:
    """Call the sample server as several tenants and clients would."""
    traffic = Traffic(url, rate, bad_share)

    async def run() -> None:
        await traffic.run(stop_on_signals(), duration)

    quieten_sdk()
    asyncio.run(run())
    if duration and not traffic.completed_runs:
        raise click.ClickException(f"no run was completed: is the sample server at {url}?")


if __name__ == "__main__":
    main()
