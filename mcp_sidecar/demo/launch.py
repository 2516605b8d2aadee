"""Runs the demo: the servers and the traffic in this process, and each sidecar between them in its own."""

import asyncio
import contextlib
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass

from mcp_sidecar.demo.options import CHANGE_AFTER
from mcp_sidecar.demo.processes import Child, StartError, running
from mcp_sidecar.demo.screen import Screen, fleet_places, stored_places
from mcp_sidecar.demo.server import listen_on, sample_app, serving
from mcp_sidecar.demo.traffic import Traffic, quieten_sdk, stop_on_signals
from mcp_sidecar.settings import Settings
from mcp_sidecar.settings.values import Address


@dataclass(frozen=True)
class Plan:
    settings: Settings
    sidecar_flags: list[str]
    hub_flags: list[str]
    duration: float | None
    rate: float
    bad_share: float
    fleet: int | None


async def launch(plan: Plan) -> int:
    """Returns the exit status of the first child that failed, or 0."""
    quieten_sdk()
    try:
        async with contextlib.AsyncExitStack() as exits:
            return await _Demo(plan, exits).run()
    except StartError as error:
        return error.status


class _Demo:
    def __init__(self, plan: Plan, exits: contextlib.AsyncExitStack) -> None:
        self._plan = plan
        self._settings = plan.settings
        self._exits = exits
        self._screen = Screen()
        self._stop = stop_on_signals()
        self._children: list[Child] = []
        self._traffic: list[Traffic] = []

    async def run(self) -> int:
        places = await (self._start_fleet(self._plan.fleet) if self._plan.fleet else self._start_one())
        with self._screen.directions(places):
            await asyncio.gather(*(traffic.run(self._stop, self._plan.duration) for traffic in self._traffic))
        # The hub was started first and stops last, so it takes the sidecars' last events.
        statuses = [await child.stop() for child in reversed(self._children)]
        self._screen.tell("The demo has ended.", stored_places(self._settings))
        return next(filter(None, statuses), 0)

    async def _start_one(self) -> dict[str, str]:
        sidecar = await self._start_server([], has_bad_release=True)
        return _addresses(sidecar, console=sidecar.addresses.console) | stored_places(self._settings)

    async def _start_fleet(self, size: int) -> dict[str, str]:
        """Only the first server gets the bad release, and the addresses that were asked for."""
        data_dir = self._settings.state_dir / "demo-hub"
        own = ["--listen=0", "--admin=off", f"--console={self._settings.console or 'off'}", f"--data-dir={data_dir}"]
        hub = await self._start_child(["hub", *self._plan.hub_flags, *own], DEVNULL)
        shipping = [f"--hub={hub.addresses.listen}", "--console=off"]
        name = self._settings.server_name("demo")
        first = await self._start_server([*shipping, f"--name={name}-1"], has_bad_release=True)
        for number in range(2, size + 1):
            flags = [*shipping, f"--name={name}-{number}", "--listen=0", "--admin=off"]
            await self._start_server(flags, has_bad_release=False)
        console = hub.addresses.console
        commands = fleet_places(console) if console else stored_places(self._settings)
        return _addresses(first, console=console) | commands

    async def _start_server(self, flags: list[str], *, has_bad_release: bool) -> Child:
        """A sample server, the sidecar in front of it, and its traffic."""
        plan = self._plan
        change_after = plan.duration / 2 if plan.duration else CHANGE_AFTER
        listener = listen_on(Address("127.0.0.1", 0))
        upstream = f"--upstream=http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        app = sample_app("127.0.0.1", change_after if has_bad_release else None)
        await self._exits.enter_async_context(serving(app, listener))
        # Several sidecars that wrote to one pipe would cut into each other's lines.
        stdout = PIPE if self._screen.interactive or plan.fleet else None
        sidecar = await self._start_child(["run", *plan.sidecar_flags, *flags, upstream], stdout)
        self._traffic.append(Traffic(_reachable(sidecar.addresses.listen) + "/mcp", plan.rate, plan.bad_share))
        return sidecar

    async def _start_child(self, arguments: list[str], stdout: int | None) -> Child:
        child = await self._exits.enter_async_context(running(arguments, self._screen, stdout))
        child.output.add_done_callback(lambda _: self._stop.set())
        self._children.append(child)
        return child


def _addresses(sidecar: Child, console: str | None) -> dict[str, str]:
    admin = sidecar.addresses.admin
    places = {
        "Console": console,
        "Metrics": admin and f"{admin}/metrics",
        "Your own MCP client": f"{sidecar.addresses.listen}/mcp",
    }
    return {label: url for label, url in places.items() if url}


def _reachable(url: str) -> str:
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
