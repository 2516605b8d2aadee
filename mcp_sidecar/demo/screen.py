"""What the demo prints: the sidecar's output, and where to look."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
from rich.console import Console
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.event import Event
from mcp_sidecar.settings import Settings

# What a terminal shows. Starts, polls and handshakes would scroll the rest away before anyone could read it.
_STYLES = {
    "tool.finished": "",
    "tool.rejected": "yellow",
    "tool.abandoned": "yellow",
    "tool.input_required": "cyan",
    "task.input": "cyan",
    "tool.changed": "bold magenta",
    "compat.finding": "bold magenta",
}


def _summary(event: Event) -> str:
    """Short enough that the trace id is whole in 80 columns."""
    what = event.kind or event.reason or event.event
    who = f"{event.tenant}/{event.subject}" if event.tenant else ""
    line = f"{event.time.astimezone():%H:%M:%S} {event.tool or '':<18} {what:<19} {event.trace_id} {event.client or ''}"
    return printable(f"{line:<97} {who}")


def _program() -> str:
    """As it can be typed here: `make demo` installs it in a virtual environment that is not on PATH."""
    script = Path(sys.executable).with_name("mcp-sidecar")
    if (found := shutil.which("mcp-sidecar")) and (not script.exists() or script.samefile(found)):
        return "mcp-sidecar"
    if not script.exists():
        return f"{shlex.quote(sys.executable)} -m mcp_sidecar"
    return shlex.quote(os.path.join(".", min(os.path.relpath(script), str(script), key=len)))


def stored_places(settings: Settings) -> dict[str, str]:
    if not settings.store:
        return {}
    where = f" --data-dir {shlex.quote(str(settings.data_dir))}" if settings.data_dir else ""
    return _commands(where)


def fleet_places(console_url: str) -> dict[str, str]:
    """The same commands, asked of the hub."""
    return _commands(f" --from {shlex.quote(console_url.partition('/#')[0])}")


def _commands(where: str) -> dict[str, str]:
    program = _program()
    return {
        "Why calls are rejected": f"{program} tools{where}",
        "What fails, and why": f"{program} errors{where}",
        "Is the release worse?": f"{program} releases --compare 1.0.0 1.1.0{where}",
        "Who uses it up": f"{program} top --by tenant{where}",
        "Which agent loops": f"{program} runs{where}",
        "One call's whole chain": f"{program} trace TRACE_ID{where}",
        "Every event": f"{program} events{where}",
    }


def _listing(places: dict[str, str]) -> str:
    return "\n".join(f"{label:<24}{place}" for label, place in places.items())


class Screen:
    """On a terminal the directions stay below the scrolling events. In a pipe, stdout has the events alone."""

    def __init__(self) -> None:
        self.interactive = sys.stdout.isatty()
        self._events = Console(highlight=False)

    def show_event(self, line: bytes) -> None:
        if not self.interactive:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            return
        event = msgspec.json.decode(line, type=Event)
        if event.event in _STYLES:
            style = "red" if event.outcome == "tool_error" else _STYLES[event.event]
            self._events.print(Text(_summary(event), style), no_wrap=True, overflow="crop")

    def show_diagnostic(self, line: bytes) -> None:
        self.say(line.decode().rstrip())

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def tell(self, heading: str, places: dict[str, str]) -> None:
        self.say(f"{heading}\n{_listing(places)}".rstrip())

    @contextlib.contextmanager
    def directions(self, places: dict[str, str]) -> Iterator[None]:
        heading = "The demo is running. Ctrl-C stops it."
        if self.interactive:
            panel = Panel(Text(_listing(places)), title=heading, title_align="left", expand=False)
            with Live(panel, console=self._events, auto_refresh=False, transient=True):
                yield
        else:
            self.tell(heading, places)
            yield
