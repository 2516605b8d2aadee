"""What the commands that read the audit trail share: where to read, which events, and how to print."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import msgspec

from mcp_sidecar.cli.options import flag_of
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.clock import milliseconds
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.outcomes import VERDICTS
from mcp_sidecar.query.logs import LogFile
from mcp_sidecar.query.story import spellings
from mcp_sidecar.query.trail import Trail, imported, locate
from mcp_sidecar.redaction.keyed import pseudonym
from mcp_sidecar.settings import Settings, values
from mcp_sidecar.store.database import STORE_FILE
from mcp_sidecar.store.key import KEY_FILE, read_key, supplied_key
from mcp_sidecar.store.local import LocalStore
from mcp_sidecar.store.source import Filter, Source

Command = Callable[..., Any]

SOURCE_SETTINGS = ("data_dir", "console_token")
KEY_SETTINGS = ("key", "key_file")
DAMAGE_WARNING = "warning: part of the store is damaged and was left out; run `mcp-sidecar audit verify`"
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

from_option = click.option(
    "--from",
    "origins",
    metavar="SOURCE",
    multiple=True,
    help="A sidecar's or hub's console URL, logs (`-` for stdin) or a data folder; else the local store.  [repeatable]",
)


class Moment(click.ParamType):  # type: ignore[type-arg]
    """A time as ms since the epoch."""

    name = "time"

    def __init__(self, end_of_day: bool = False) -> None:
        self._end_of_day = end_of_day

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value).strip()
        with contextlib.suppress(ValueError, OverflowError):
            if text[-1:].isalpha() and not _DATE.match(text):
                return milliseconds(datetime.now(UTC) - timedelta(seconds=values.seconds(text)))
            if _DATE.fullmatch(text) and self._end_of_day:
                text += "T23:59:59.999"
            return milliseconds(datetime.fromisoformat(text.upper()).astimezone())
        raise click.BadParameter(f"expected an age such as 15m, or 2027-01-31 or 2027-01-31T09:30Z, not {value!r}.")


_FACETS: dict[str, dict[str, Any]] = {
    "id": {"help": "A trace, call, request, run, task or session id."},
    "event": {"help": "An event name, such as tool.rejected."},
    "server": {"help": "A sidecar's --name."},
    "instance": {"help": "One sidecar process, from its start to its stop."},
    "release": {"help": "A server's release."},
    "method": {"help": "A method, such as resources/read."},
    "tool": {"help": "A tool's name."},
    "subject": {"help": "Who called. With the audit key, it also finds their pseudonym."},
    "tenant": {"help": "A caller's tenant."},
    "client": {"help": "A client's name, without its version."},
    "outcome": {"type": click.Choice(sorted({verdict.outcome for verdict in VERDICTS.values()}), case_sensitive=False)},
    "reason": {"help": "A reason, such as invalid_arguments."},
    "error_ref": {"help": "A group of errors, as `errors` lists them."},
}


def with_filter(command: Command) -> Command:
    """Give a command the filter options as one `wanted` argument. Each can be repeated, to mean any of its values."""

    @functools.wraps(command)
    def invoke(settings: Settings, since: int | None, until: int | None, **options: Any) -> Any:
        if since is not None and until is not None and since > until:
            raise UsageError("--since is later than --until: swap them")
        facets = {name: options.pop(name) for name in _FACETS}
        for name, given in facets.items():
            if not all(map(str.isprintable, given)):
                raise UsageError(f"{flag_of(name)} has a character that cannot be printed: type it again")
        facets["id"] = tuple(value for typed in facets["id"] for value in spellings(typed))
        if facets["subject"] and (key := known_key(settings, find_sources(settings, options["origins"], True)[0])):
            facets["subject"] += tuple(pseudonym(key, subject) for subject in facets["subject"])
        return command(settings=settings, wanted=Filter(since=since, until=until, **facets), **options)

    for name, details in reversed(_FACETS.items()):
        click.option(flag_of(name), multiple=True, **details)(invoke)
    click.option("--until", type=Moment(end_of_day=True), help="The same; a date includes its whole day.")(invoke)
    since_help = "An age such as 15m, or a date or time. Without a zone, it is local time."
    return click.option("--since", type=Moment(), help=since_help)(invoke)


def known_key(settings: Settings, sources: Sequence[Source]) -> bytes | None:
    """The supplied key, else the one beside the store. None is ever made here."""
    folders = [*(Path(source.name) for source in sources if isinstance(source, LocalStore)), settings.state_dir]
    stored = (read_key(folder / KEY_FILE) for folder in folders if os.path.exists(folder / KEY_FILE))
    return supplied_key(settings) or next(stored, None)


def find_sources(
    settings: Settings, origins: Sequence[str], may_be_empty: bool = False
) -> tuple[list[Source], list[LogFile]]:
    found = [each for origin in dict.fromkeys(origins) for each in locate(origin, settings.console_token)]
    found = found or [LocalStore(settings.state_dir)]
    for source in found:
        if isinstance(source, LocalStore) and not may_be_empty and not source.exists():
            raise UsageError(f"{source.name} has no {STORE_FILE}: run a sidecar first, or pass --data-dir or --from")
    return [s for s in found if not isinstance(s, LogFile)], [s for s in found if isinstance(s, LogFile)]


@contextlib.contextmanager
def open_trail(
    settings: Settings, origins: Sequence[str], may_be_empty: bool = False, for_totals: bool = False
) -> Iterator[Trail]:
    sources, logs = find_sources(settings, origins, may_be_empty)
    with contextlib.ExitStack() as stack:
        # Totals cannot tell a call that two sources hold from two calls. Records can.
        if for_totals and sources and (logs or Trail(sources, tolerant=True).has_overlap()):
            sources = [stack.enter_context(imported([*logs, Trail(sources).records(Filter())]))]
        elif logs:
            sources.append(stack.enter_context(imported(logs)))
        trail = Trail(sources)
        yield trail
        if trail.damaged:
            note(DAMAGE_WARNING)
        if trail.has_unjoined_calls:
            note("warning: so many calls crossed replicas that older ones may count as open too; pass --since")
        for log in logs:
            trail.damaged += len(log.damaged)
            if log.damaged:
                note(
                    f"warning: {log.name} has broken events, which were left out; the first is on line {log.damaged[0]}"
                )


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """Never wraps or cuts a cell, so that names survive a pipe. `right` lists the columns of numbers."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(line))
        click.secho("  ".join(cells).rstrip(), bold=None if number else True)
