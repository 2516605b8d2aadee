"""The reference tables say what the code does, and every link leads somewhere."""

import re
from pathlib import Path

import pytest

from mcp_sidecar.cli.main import COMMANDS
from mcp_sidecar.cli.options import DECLARATIONS, flag_of
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import VERDICTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]
CALLS_SOURCE = "".join(
    path.read_text() for package in ("tracking", "model") for path in ROOT.glob(f"mcp_sidecar/{package}/*.py")
)


def rows(page, heading):
    section = (ROOT / page).read_text().partition(f"{heading}\n")[2].partition("\n## ")[0]
    return [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for line in section.splitlines()
        if line.startswith("|")
    ][2:]


def names(table):
    return [name for row in table for name in re.findall(r"`([^`]+)`", row[0])]


def test_settings():
    lines = (ROOT / "docs/configuration.md").read_text().splitlines()
    documented = [line.split(" | ") for line in lines if re.match(r"\| `--(?!config)", line)]
    assert [
        (row[0].split()[1].strip("`"), row[1].strip("`"), row[2].removesuffix(" |").removesuffix(" Repeatable."))
        for row in documented
    ] == [(flag_of(name), declared.default or "", declared.help) for name, declared in DECLARATIONS.items()]


def test_fields():
    assert sorted(names(rows("docs/events.md", "## Fields"))) == sorted(Event.__struct_fields__)


def test_event_names():
    in_code = re.findall(
        r'"((?:tool|task|request|protocol|server|session|catalog|compat|sidecar)\.[a-z_]+)"', CALLS_SOURCE
    )
    assert set(names(rows("docs/events.md", "## Names"))) == set(in_code)


def test_outcomes():
    documented, outcome = {}, None
    for row in rows("docs/events.md", "## Outcomes"):
        outcome = row[0].strip("`") or outcome
        if row[1]:
            documented[row[1].strip("`")] = outcome
    assert documented == {reason: verdict.outcome for reason, verdict in VERDICTS.items()}


def test_findings():
    in_code = re.findall(r'(?:_report\(\s*exchange, [\w.]+, |kind=)"(\w+)"', CALLS_SOURCE)
    assert set(names(rows("docs/events.md", "## Findings"))) == set(in_code)


def test_the_readme_names_every_command_and_page():
    readme = (ROOT / "README.md").read_text()
    assert [command for command in COMMANDS if not re.search(rf"mcp-sidecar {command}\b", readme)] == []
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
