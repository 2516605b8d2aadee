"""The console's own process. `launcher.py` starts it, and copies what it prints into the sidecar's log."""

import asyncio
import logging
import os
import socket
import sys
import time
import traceback

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from mcp_sidecar.console.app import console_app, console_runner
from mcp_sidecar.console.launcher import READY
from mcp_sidecar.console.options import Setup
from mcp_sidecar.query.trail import source_at

_NICENESS = 5
_STALLED_SECONDS = 5.0


class _IdleTimer:
    """Sets `stop` once no request has been in progress for `seconds`."""

    def __init__(self, seconds: float, stop: asyncio.Event) -> None:
        self._seconds = seconds
        self._stop = stop
        self._requests = 0
        self._timer = asyncio.get_running_loop().call_later(seconds, stop.set)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._timer.cancel()
        self._requests += 1
        try:
            return await handler(request)
        finally:
            self._requests -= 1
            if not self._requests:
                self._timer = asyncio.get_running_loop().call_later(self._seconds, self._stop.set)


class _Parent:
    """Follows the launcher's heartbeat on stdin."""

    def __init__(self) -> None:
        self._heard_at = time.monotonic()
        asyncio.get_running_loop().add_reader(sys.stdin, self._read)

    def _read(self) -> None:
        if not os.read(sys.stdin.fileno(), 65536):
            os._exit(0)
        self._heard_at = time.monotonic()

    async def report_silence(self, _: web.Request, response: web.StreamResponse) -> None:
        silence = time.monotonic() - self._heard_at
        if silence > _STALLED_SECONDS:
            response.headers["Sidecar-Silent-Ms"] = str(round(silence * 1000))


class _Log(logging.Handler):
    """Says where a failure happened, but never the exception's text, which may hold a token or traffic."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            if isinstance(error, HttpProcessingError):
                return  # a visitor's malformed request, which has had its 400
            frames = reversed(traceback.extract_tb(error.__traceback__))
            message += f": {type(error).__name__} at {' < '.join(f'{frame.name}:{frame.lineno}' for frame in frames)}"
        print(message, flush=True)


async def _serve(setup: Setup) -> None:
    stop = asyncio.Event()
    sources = [source_at(location, setup.options.token, is_impatient=True) for location in setup.locations]
    app = console_app(sources, setup.options, on_overrun=stop.set)
    app.middlewares.append(_IdleTimer(setup.idle_seconds, stop).middleware)
    app.on_response_prepare.append(_Parent().report_silence)
    runner = console_runner(app, setup.options)
    await runner.setup()
    os.write(sys.stdout.fileno(), READY)
    for descriptor in setup.sockets:
        await web.SockSite(runner, socket.socket(fileno=descriptor)).start()
    await stop.wait()
    await runner.cleanup()
    os._exit(0)  # an orderly exit would wait for the thread of a query that has overrun


def main() -> None:
    os.nice(_NICENESS)
    logging.basicConfig(handlers=[_Log()], level=logging.WARNING)
    asyncio.run(_serve(msgspec.json.decode(sys.stdin.buffer.readline(), type=Setup)))


if __name__ == "__main__":
    main()
