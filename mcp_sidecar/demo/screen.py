"""What the demo prints: the sidecar's output, and where to look."""

import contextlib
import shlex
import sys
from collections.abc import Iterator

import msgspec
from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from mcp_sidecar import terminal
from mcp_sidecar.events import Event
from mcp_sidecar.settings import Settings

_STYLES = {"tool.rejected": "yellow", "tool.abandoned": "yellow", "tool.changed": "bold", "compat.finding": "bold"}


def live_places(addresses: dict[str, str]) -> dict[str, str]:
    admin = addresses.get("admin")
    places = {
        "Console": addresses.get("console"),
        "Metrics": admin and f"{admin}/metrics",
        "Your own MCP client": f"{addresses['listen']}/mcp",
    }
    return {label: url for label, url in places.items() if url}


def stored_places(settings: Settings) -> dict[str, str]:
    if not settings.store:
        return {}
    where = f" --data-dir {shlex.quote(str(settings.data_dir))}" if settings.data_dir else ""
    return {
        "Why calls are rejected": f"mcp-sidecar tools{where}",
        "One call's whole chain": f"mcp-sidecar trace TRACE_ID{where}",
    }


def _listing(places: dict[str, str]) -> str:
    return "\n".join(f"{label:<24}{place}" for label, place in places.items())


class Screen:
    """On a terminal the directions stay below the scrolling events. In a pipe, stdout is the sidecar's alone."""

    def __init__(self) -> None:
        self.interactive = sys.stdout.isatty()
        self._events = Console(highlight=False)

    def show_event(self, line: bytes) -> None:
        event = msgspec.json.decode(line, type=Event)
        if event.method == "tasks/get" and event.event == "request.finished":
            return  # polls would crowd out the rest
        style = "red" if event.outcome == "tool_error" else _STYLES.get(event.event, "")
        self._events.print(Text(terminal.columns(event), style), soft_wrap=True)

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def tell(self, heading: str, places: dict[str, str]) -> None:
        self.say(f"{heading}\n{_listing(places)}".rstrip())

    @contextlib.contextmanager
    def directions(self, places: dict[str, str]) -> Iterator[None]:
        heading = "The demo is running. Ctrl-C stops it."
        if self.interactive:
            panel = Panel(Text(_listing(places)), title=heading, title_align="left")
            with Live(panel, console=self._events, auto_refresh=False, transient=True):
                yield
        else:
            self.tell(heading, places)
            yield
