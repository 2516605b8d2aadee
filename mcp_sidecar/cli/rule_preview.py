"""`mcp-sidecar errors` with rules: what they would change."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.options import DECLARATIONS, flag_of
from mcp_sidecar.cli.reports import Request
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.rule_preview import VerdictChange, preview_rules
from mcp_sidecar.store.source import Filter
from mcp_sidecar.verdicts.rules import Rules


def rule_option(name: str) -> Callable[[Any], Any]:
    """The flag of `run`, but no setting: the rules in a config file are deployed already, and need no preview."""
    metavar = DECLARATIONS[name].metavar
    return click.option(flag_of(name), name, metavar=metavar, multiple=True, help="Show what this rule would change.")


def show_preview(request: Request, where: Filter, verdict_rules: Sequence[str], rejection_rules: Sequence[str]) -> None:
    rules = Rules(_parsed("verdict_rule", verdict_rules), _parsed("rejection_rule", rejection_rules))
    changes, undecided = preview_rules(request.trail, where, rules)
    if request.as_json:
        reading.print_json(changes[: request.limit])
    elif changes:
        _print_changes(changes[: request.limit])
    else:
        reading.note("No recorded failure would change.")
    if len(changes) > request.limit:
        reading.note(f"These are the first {request.limit}. For more, pass --limit.")
    if undecided:
        reading.note(
            f"{reading.counted(undecided, 'other failure')} had no text to try the pattern on, and it did not match "
            "the summary. `--capture error-text` records the text."
        )
    if rules.reads_successes:
        reading.note("A pattern also applies to results without isError. Calls that succeeded are not previewed.")


def _parsed(name: str, texts: Sequence[str]) -> list[Any]:
    try:
        return [DECLARATIONS[name].parse(text) for text in texts]
    except ValueError as error:
        raise UsageError(f"{flag_of(name)}: {error}") from None


def _print_changes(changes: list[VerdictChange]) -> None:
    reading.print_table(
        ("REF", "CALLS", "TOOL", "NOW", "WOULD BE", "SUMMARY"),
        [
            (
                change.error_ref or "-",
                f"{change.calls:,}",
                change.tool or "-",
                f"{change.outcome} ({change.reason})",
                f"{change.new_outcome} ({change.new_reason}){'' if change.certain else ', going by the summary'}",
                change.error_summary or "",
            )
            for change in changes
        ],
        right=(1,),
    )
