"""What every report shares: its options, sorting and limiting, and how it words its figures."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import json_option, with_settings
from mcp_sidecar.cli.reading import Command, counted, local_time
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.clock import moment_of
from mcp_sidecar.query.completeness import Completeness, completeness_of
from mcp_sidecar.query.factors import CommonFactors, Factor
from mcp_sidecar.query.trail import Trail
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.source import MAX_ANSWER_ROWS, Filter

Item = TypeVar("Item")


@dataclass
class Request:
    """What the user asked of a report."""

    settings: Settings
    trail: Trail
    where: Filter
    sort: str | None  # an attribute of the report's items
    limit: int
    as_json: bool
    only_totals_until: int | None

    def warn_of_totals(self) -> None:
        """For a report that needs more of a call than its totals keep. It warns only once."""
        if self.only_totals_until:
            until = local_time(moment_of(self.only_totals_until))
            reading.note(
                f"warning: calls until {until} are kept only as totals, which have no tenant, subject, run or id; "
                "a larger --retention-size keeps more"
            )
            self.only_totals_until = None

    def chosen(self, items: list[Item]) -> list[Item]:
        """Sorted and limited. Names go from A to Z, and everything else from the highest."""
        if self.sort:
            values = [(_value(item, self.sort), item) for item in items]
            known = [pair for pair in values if pair[0] is not None]
            known.sort(key=lambda pair: pair[0], reverse=not any(isinstance(value, str) for value, _ in known))
            items = [item for _, item in known] + [item for value, item in values if value is None]
        if len(items) > self.limit:
            reading.note(f"These are the first {self.limit}. For more, pass --limit.")
        return items[: self.limit]

    def show(self, items: list[Item], print_text: Callable[[list[Item]], None], nothing: str) -> None:
        shown = self.chosen(items)
        if self.as_json:
            reading.print_json(shown)
        elif shown:
            print_text(shown)
        else:
            reading.note(nothing if self.where == Filter() else "Nothing matches these filters.")


def _warn_of_gaps(completeness: Completeness) -> None:
    if completeness.has_damage:
        reading.note(reading.DAMAGE_WARNING)
    if completeness.uncounted_before:
        before = local_time(moment_of(completeness.uncounted_before))
        reading.note(f"warning: some calls before {before} were removed uncounted; raise --retention-size")


def _value(item: object, path: str) -> Any:
    return functools.reduce(lambda value, name: getattr(value, name, None), path.split("."), item)


def report_options(
    sorts: Mapping[str, str], limit: int | None = None, settings: Iterable[str] = ()
) -> Callable[[Command], Command]:
    """Give a command the sources, the filters, `--sort`, `--limit` and `--json`, as one `request` argument.

    `sorts` has the attribute for each choice of `--sort`.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def invoke(
            settings: Settings,
            wanted: Filter,
            origins: tuple[str, ...],
            sort: str | None,
            as_json: bool,
            **options: Any,
        ) -> None:
            most = options.pop("limit") or MAX_ANSWER_ROWS - 1
            with reading.open_trail(settings, origins, for_totals=True) as trail:
                completeness = completeness_of(trail, wanted)
                _warn_of_gaps(completeness)
                sorted_by = sort and sorts[sort]
                request = Request(settings, trail, wanted, sorted_by, most, as_json, completeness.only_totals_until)
                if wanted.tenant or wanted.subject or wanted.instance or wanted.id:
                    request.warn_of_totals()
                command(request, **options)

        limits = click.IntRange(1, MAX_ANSWER_ROWS - 1)
        decorated: Command = invoke
        for option in (
            reading.with_filter,
            with_settings(*reading.SOURCE_SETTINGS, *reading.KEY_SETTINGS, *settings),
            json_option,
            reading.from_option,
            click.option("-n", "--limit", type=limits, default=limit, show_default=True, help="Only the first N."),
            click.option(
                "--sort",
                type=click.Choice([*sorts], case_sensitive=False),
                help="Figures sort highest first, and names from A to Z.",
            ),
        ):
            decorated = option(decorated)
        return decorated

    return decorate


def print_details(title: str, lines: Iterable[tuple[str, str]]) -> None:
    """Labelled lines under a title, if there are any."""
    for number, (label, text) in enumerate(lines):
        if not number:
            click.secho(f"\n{printable(title)}", bold=True)
        click.echo(f"  {label:<10} {printable(text)}")


def size(count: float | None) -> str:
    if count is None:
        return "-"
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count:.0f} B"


def first_names(counts: Mapping[str, int], most: int = 2) -> str:
    names = [name or "unnamed" for name in counts]
    return ", ".join(names[:most]) + (f" +{len(names) - most}" if len(names) > most else "") or "-"


def with_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name or 'unnamed'} {count:,}" for name, count in counts.items())


def factor_lines(common: CommonFactors) -> Iterator[str]:
    groups = f"{counted(common.calls, 'call')} against {counted(common.other_calls, 'other')}"
    if common.too_few:
        yield f"too few to compare: {groups}"
    elif not common.factors:
        yield f"nothing stands out in {groups}"
    yield from map(_factor, common.factors)


def _factor(factor: Factor) -> str:
    if factor.field.endswith("argument"):
        trait = f"{'have' if factor.field == 'argument' else 'lack'} `{factor.value}`"
    else:
        trait = f"have {factor.field} {factor.value}" if factor.value else f"have no {factor.field}"
    return f"{factor.share:.0%} of these {trait}; {factor.share_of_others:.0%} of the others do"
