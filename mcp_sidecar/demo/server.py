"""The sample server alone: `python -m mcp_sidecar.demo.server --listen HOST:PORT`, or `--stdio`."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Generator

import click
import uvicorn
from starlette.types import ASGIApp

from mcp_sidecar.demo.access import guard_rollbacks
from mcp_sidecar.demo.incidents import build_server
from mcp_sidecar.demo.options import CHANGE_AFTER, parsed
from mcp_sidecar.settings import values


def sample_app(host: str, change_after: float | None) -> ASGIApp:
    # With a loopback `host`, the SDK accepts only loopback names in the Host header.
    return guard_rollbacks(build_server(change_after).streamable_http_app(host=host))


def listen_on(address: values.Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    listener = socket.create_server((address.host, address.port), family=family)
    # asyncio does this only for sockets that it made itself. Without it, replies wait 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)


class _Embedded(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None]:
        """Leaves signals to the program around it."""
        yield


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    server = _Embedded(_config(app))
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await running


def _seconds_or_off(text: str) -> float | None:
    return None if text.strip().lower() == "off" else values.seconds(text)


@click.command(context_settings={"show_default": True})
@click.option("--listen", metavar="ADDRESS", default="127.0.0.1:3000", callback=parsed(values.address))
@click.option("--stdio", is_flag=True, help="Serve on stdin and stdout instead.")
@click.option(
    "--change-after",
    metavar="TIME",
    default=f"{CHANGE_AFTER:g}s",
    callback=parsed(_seconds_or_off),
    help="When the bad release takes over, counted from the first request; or `off`.",
)
def main(listen: values.Address, stdio: bool, change_after: float | None) -> None:
    """Serve the sample incident-response server at /mcp."""
    if stdio:
        build_server(change_after).run("stdio")
        return
    try:
        listener = listen_on(listen)
    except OSError as error:
        raise click.BadParameter(f"{error.strerror}.", param_hint="--listen") from None
    click.echo(f"Serving http://{values.Address(listen.host, listener.getsockname()[1])}/mcp", err=True)
    uvicorn.Server(_config(sample_app(listen.host, change_after))).run([listener])


if __name__ == "__main__":
    main()
