"""`mcp-sidecar errors`."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from mcp_sidecar.cli import reading
from mcp_sidecar.cli.reading import local_time
from mcp_sidecar.cli.reports import Request, factor_lines, first_names, print_details, report_options, with_counts
from mcp_sidecar.cli.rule_preview import rule_option, show_preview
from mcp_sidecar.query.error_report import ErrorGroup, add_example, report_errors
from mcp_sidecar.query.factors import factors_of_error


@click.command(short_help="List failures in groups, and what a group's calls have in common.")
@click.argument("ref", required=False)
@report_options({name: name for name in ("calls", "first_seen", "last_seen")}, limit=100)
@rule_option("verdict_rule")
@rule_option("rejection_rule")
def errors(request: Request, ref: str | None, verdict_rule: tuple[str, ...], rejection_rule: tuple[str, ...]) -> None:
    """List failures in groups, the largest first. Name a group's REF for what its calls have in common.

    With --verdict-rule or --rejection-rule, it lists the verdicts that those rules would change.
    """
    ref = ref and ref.strip().lower().removeprefix("error_ref=")
    where = replace(request.where, error_ref=(ref,)) if ref else request.where
    if verdict_rule or rejection_rule:
        show_preview(request, where, verdict_rule, rejection_rule)
        return
    groups = request.chosen(report_errors(request.trail, where))
    for group in groups:
        add_example(request.trail, where, group)
        if ref:
            group.common_factors = factors_of_error(request.trail, request.where, ref)
    nothing = "No error has that ref: `mcp-sidecar errors` lists them." if ref else "No call has failed."
    request.show(groups, _print_group if ref else _print_list, nothing)
    if ref and not groups:
        raise SystemExit(1)


def _print_list(groups: list[ErrorGroup]) -> None:
    reading.print_table(
        ("REF", "CALLS", "VERDICT", "TOOLS", "CLIENTS", "FIRST SEEN", "LAST SEEN", "LATEST", "SUMMARY"),
        [
            (
                group.error_ref or "-",
                f"{group.calls:,}",
                _verdict(group),
                first_names(group.tools),
                first_names(group.clients, 1),
                *(f"{moment.astimezone():%m-%d %H:%M:%S}" for moment in (group.first_seen, group.last_seen)),
                group.call_id or group.trace_id or "-",
                group.error_summary or "",
            )
            for group in groups
        ],
        right=(1,),
    )


def _print_group(groups: list[ErrorGroup]) -> None:
    for group in groups:
        print_details(f"{group.error_ref}  {group.error_summary or ''}", _details(group))


def _details(group: ErrorGroup) -> Iterator[tuple[str, str]]:
    yield "verdict", _verdict(group) + (f"; {with_counts(group.reasons)}" if len(group.reasons) > 1 else "")
    yield "calls", f"{group.calls:,}, from {local_time(group.first_seen)} to {local_time(group.last_seen)}"
    yield "servers", with_counts(group.servers)
    yield "tools", with_counts(group.tools)
    yield "clients", with_counts(group.clients)
    if group.common_factors:
        yield from (("in common", line) for line in factor_lines(group.common_factors))
    if example := group.call_id or group.trace_id:
        yield "latest", f"mcp-sidecar trace {example}"


def _verdict(group: ErrorGroup) -> str:
    return f"{group.outcome} ({'cause unknown' if group.cause_unknown else group.reason})"
