"""`mcp-sidecar events`."""

import sys
from collections.abc import Iterable
from datetime import date
from itertools import islice

import click

from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import (
    KEY_SETTINGS,
    SOURCE_SETTINGS,
    find_sources,
    from_option,
    note,
    open_trail,
    with_filter,
)
from mcp_sidecar.export.terminal import columns, printable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.export import write_json_lines
from mcp_sidecar.query.logs import STDIN, LogFile
from mcp_sidecar.query.trail import REORDERED_RECORDS, in_time_order
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.source import Filter, Record

_LATEST, _LATEST_WHEN_FOLLOWING = 100, 10


@click.command()
@click.option(
    "-n", "--limit", type=click.IntRange(0), help=f"Only the latest N.  [default: {_LATEST}; all with --since]"
)
@click.option("-f", "--follow", is_flag=True, help="Go on printing events as they are stored.")
@from_option
@json_option
@with_settings(*SOURCE_SETTINGS, *KEY_SETTINGS)
@with_filter
def events(
    settings: Settings, wanted: Filter, limit: int | None, follow: bool, origins: tuple[str, ...], as_json: bool
) -> None:
    """Filter or follow events, oldest first. Repeat a filter to accept any of its values."""
    printer = _Printer(as_json)
    if follow and origins == (STDIN,):
        matches = wanted.matcher()
        for record in LogFile(STDIN):
            printer.print([record] if matches(record.event) else [])
        return
    if follow and find_sources(settings, origins, may_be_empty=True)[1]:
        raise UsageError("a log can be followed only alone and on stdin: `kubectl logs -f POD | ... --follow --from -`")
    if limit is None and wanted.since is None:
        limit = _LATEST_WHEN_FOLLOWING if follow else _LATEST
    with open_trail(settings, origins, may_be_empty=follow) as trail:
        if follow:
            for records in trail.follow(wanted, limit):
                printer.print(records)
        elif limit is None:
            printer.print(in_time_order(trail.records(wanted)))
        else:
            latest = list(islice(trail.records(wanted, backward=True), limit + REORDERED_RECORDS))
            if len(latest) > limit:
                note(f"These are the latest {limit}. For more, pass --limit or --since.")
            printer.print(list(in_time_order(reversed(latest)))[max(0, len(latest) - limit) :])
    if not as_json and printer.day is None:
        note("No events match.")


class _Printer:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self.day: date | None = None

    def print(self, records: Iterable[Record]) -> None:
        if self._as_json:
            write_json_lines(records, sys.stdout.buffer)
        else:
            for event, _ in records:
                if (day := event.time.astimezone().date()) != self.day:  # the columns have only the time of day
                    self.day = day
                    click.secho(str(day), bold=True)
                print(columns(event, with_server=True))
                if message := event.error_text or event.error_summary:
                    print(f"{'':14}{printable(message)}")
        sys.stdout.flush()
