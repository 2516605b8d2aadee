"""The results as a table, as JSON and as JUnit XML. Evidence is printable by the time it gets here."""

import itertools
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mcp_sidecar.check.results import NO_AGREEMENT, Result

_STYLES = {"pass": "green", "fail": "bold red", "skip": "yellow"}
_WIDTH_IN_A_FILE = 200


def _totals(results: Sequence[Result]) -> dict[str, int]:
    counts = Counter(result.status for result in results)
    return {"passed": counts["pass"], "failed": counts["fail"], "skipped": counts["skip"]}


def _by_revision(results: Sequence[Result]) -> list[tuple[str, list[Result]]]:
    return [(revision, list(group)) for revision, group in itertools.groupby(results, lambda each: each.revision)]


def _rule(result: Result) -> str:
    return f"Rule: {result.rule} ({result.source})"


def print_table(target: str, results: Sequence[Result], every_rule: bool) -> None:
    """Text objects throughout, so that nothing from the server is read as markup."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    with console.capture() as printed:
        for revision, group in _by_revision(results):
            console.print(Text(f"{target}, revision {revision}\n", "bold"))
            console.print(_table(group, every_rule))
            console.print()
    for line in printed.get().splitlines():
        print(line.rstrip())  # cells are padded, and a padded line wraps in a narrower log
    print(", ".join(f"{count} {word}" for word, count in _totals(results).items()))


def _table(results: Sequence[Result], every_rule: bool) -> Table:
    table = Table("Check", "Result", "Evidence", box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    table.columns[2].overflow = "fold"
    # A row for each would push the one failure that explains them all off the screen.
    shown = [result for result in results if every_rule or result.evidence != (NO_AGREEMENT,)]
    for result in shown:
        evidence = Text("\n".join(result.evidence), "dim" if result.status == "skip" else "")
        if every_rule or result.status == "fail":
            evidence.append(f"\n{_rule(result)}", "italic")
        table.add_row(result.id, Text(result.status, _STYLES[result.status]), evidence)
    if others := len(results) - len(shown):
        table.add_row(f"{others} others", Text("skip", _STYLES["skip"]), Text(NO_AGREEMENT, "dim"))
    return table


def as_json(target: str, results: Sequence[Result]) -> str:
    document = {"target": target, **_totals(results), "checks": results}
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def as_junit(target: str, results: Sequence[Result]) -> str:
    suites = ElementTree.Element("testsuites", _junit_counts(results), name=f"mcp-sidecar check {target}")
    for revision, group in _by_revision(results):
        suite = ElementTree.SubElement(suites, "testsuite", _junit_counts(group), name=revision)
        for result in group:
            case = ElementTree.SubElement(suite, "testcase", classname=f"{revision}.{result.dimension}", name=result.id)
            tag = {"pass": "system-out", "fail": "failure", "skip": "skipped"}[result.status]
            detail = ElementTree.SubElement(
                case, tag, {} if result.status == "pass" else {"message": result.evidence[0]}
            )
            detail.text = "\n".join((*result.evidence, _rule(result)))
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, encoding="unicode")}\n'


def _junit_counts(results: Sequence[Result]) -> dict[str, str]:
    totals = _totals(results)
    counts = {"tests": len(results), "failures": totals["failed"], "errors": 0, "skipped": totals["skipped"]}
    return {name: str(count) for name, count in counts.items()}
