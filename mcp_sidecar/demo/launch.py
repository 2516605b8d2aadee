"""Runs the demo: the server and the traffic in this process, and the sidecar between them in its own."""

import asyncio

from mcp_sidecar.demo.options import CHANGE_AFTER
from mcp_sidecar.demo.screen import Screen, live_places, stored_places
from mcp_sidecar.demo.server import listen_on, sample_app, serving
from mcp_sidecar.demo.sidecar_process import running_sidecar
from mcp_sidecar.demo.traffic import Traffic, quieten_sdk, stop_on_signals
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address


async def launch(flags: list[str], settings: Settings, duration: float | None, rate: float, bad_share: float) -> int:
    """Returns the sidecar's exit status."""
    quieten_sdk()
    stop = stop_on_signals()
    screen = Screen()
    listener = listen_on(Address("127.0.0.1", 0))
    upstream = f"--upstream=http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    async with (
        running_sidecar([*flags, upstream], screen) as sidecar,
        serving(sample_app("127.0.0.1", duration / 2 if duration else CHANGE_AFTER), listener),
    ):
        addresses = await sidecar.addresses()
        if addresses is None:
            return await sidecar.process.wait()
        output = asyncio.create_task(sidecar.relay_output())
        output.add_done_callback(lambda _: stop.set())
        with screen.directions(live_places(addresses) | stored_places(settings)):
            await Traffic(_reachable(addresses["listen"]) + "/mcp", rate, bad_share).run(stop, duration)
        sidecar.terminate()
        await output
        screen.tell("The demo has ended.", stored_places(settings))
        return await sidecar.process.wait()


def _reachable(url: str) -> str:
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
