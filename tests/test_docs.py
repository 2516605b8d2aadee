"""The reference tables say what the code does, every link leads somewhere, and every command and flag exists."""

import ast
import re
import tomllib
from pathlib import Path

import click
import pytest

from mcp_sidecar.cli.main import COMMANDS, cli
from mcp_sidecar.cli.options import DECLARATIONS, flag_of
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.outcomes import VERDICTS

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *DOCS]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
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
    in_code = re.findall(r'(?:_publish\(\s*exchange, [\w.]+, |kind=)"(\w+)"', CALLS_SOURCE)
    assert set(names(rows("docs/events.md", "## Findings"))) == set(in_code)


def test_the_readme_names_every_command_and_page():
    readme = (ROOT / "README.md").read_text()
    assert [command for command in COMMANDS if not re.search(rf"mcp-sidecar {command}\b", readme)] == []
    assert [page.name for page in DOCS if f"({page.relative_to(ROOT)})" not in readme] == []


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


# Flags that the pages name on their own, and that belong to another program.
OTHER_PROGRAMS_FLAGS = {"--init", "--stop-timeout", "--enable-feature", "--api-key", "--change-after"}


def code_in(text):
    """Each line of a shell block, with its continuations joined, and each inline span."""
    parts = re.split(r"^ *```", text, flags=re.MULTILINE)
    for block in parts[1::2]:
        language, _, body = block.replace("\\\n", " ").partition("\n")
        lines = body.splitlines()
        yield from (lines if language == "sh" else [line[2:] for line in lines if line.startswith("$ ")])
    for prose in parts[::2]:
        yield from (" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose))


def flags_of(command):
    return {flag for option in command.params for flag in option.opts + option.secondary_opts} | {"--help"}


def subcommands_of(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def every_flag(command):
    return flags_of(command).union(*map(every_flag, subcommands_of(command).values()))


def unknown_words(code):
    """The subcommands and flags that our program would refuse. `audit verify --key` counts without its first word."""
    code = re.sub(r"""'[^']*'|"[^"]*"|\s#.*""", "", code)
    code = re.sub(r"\b(?:kubectl exec .*? --|docker compose exec \S+|docker run .*--pull never) ", "", code)
    unknown = []
    for words in map(str.split, re.split(r"[|;&]", code)):
        while words and re.match(r"[A-Z_]+=", words[0]):
            words.pop(0)
        if words and words[0].rpartition("/")[2] == "mcp-sidecar":
            words.pop(0)
        elif not (words and words[0] in COMMANDS):
            continue
        command = cli
        while words and (known := subcommands_of(command)) and words[0][0].islower():
            name = words.pop(0)
            if name not in known:
                return [name]
            command = known[name]
        ours = words[: words.index("--")] if "--" in words else words
        flags = [word.partition("=")[0] for word in ours if re.match(r"--?[a-zA-Z]", word)]
        unknown += [flag for flag in flags if flag not in flags_of(command)]
    return unknown


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("`mcp-sidecar run --upstream 3000 -- npx -y server`", []),
        ("`mcp-sidecar tool`", ["tool"]),
        ("`mcp-sidecar audit check`", ["check"]),
        ("`audit verify --compare`", ["--compare"]),
        ("```sh\nA=1 mcp-sidecar stdio \\\n  --listen 80\n```", ["--listen"]),
        ("```console\n$ kubectl logs -f pod | mcp-sidecar top --follow\nmcp-sidecar said so\n```", ["--follow"]),
        ("`kubectl exec pod -c mcp-sidecar -- mcp-sidecar trace -x`", ["-x"]),
    ],
)
def test_a_wrong_command_or_flag_is_noticed(text, expected):
    assert [word for code in code_in(text) for word in unknown_words(code)] == expected


@each_page
def test_commands_and_their_flags(page):
    assert [(code, unknown) for code in code_in(page.read_text()) if (unknown := unknown_words(code))] == []


def test_flags_that_are_named_on_their_own():
    known = every_flag(cli) | OTHER_PROGRAMS_FLAGS
    pages = [page for page in PAGES if page.name != "performance.md" and page.parent.name != "benchmarks"]
    named = {
        (page.name, flag[0])
        for page in pages
        for code in code_in(page.read_text())
        if (flag := re.match(r"--[a-z-]+", code))
    }
    assert sorted((page, flag) for page, flag in named if flag not in known) == []


def definitions_in(path):
    found = set()
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            found.add(node.name)
        if isinstance(node, ast.ClassDef):
            found |= {f"{node.name}.{member.name}" for member in node.body if hasattr(member, "name")}
    return found


def test_the_architecture_names_real_code():
    """In the walk through a call, a function belongs to the file that was named last."""
    page = (ROOT / "docs/architecture.md").read_text()
    missing = [name for name in re.findall(r"`(\w+/[\w/]+\.py)`", page) if not (ROOT / "mcp_sidecar" / name).exists()]
    walk = page.partition("## One call, through the code\n")[2].partition("\n## ")[0]
    checked = 0
    for file, name in re.findall(r"`(?:([\w/]+\.py)|([\w.]+)\(\))`", walk):
        if file:
            defined = definitions_in(ROOT / "mcp_sidecar" / file)
        else:
            checked += 1
            missing += [] if name in defined else [name]
    assert missing == []
    assert checked > 20


def test_the_architecture_lists_the_layers_in_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    assert names(rows("docs/architecture.md", "## Layers")) == contracts[0]["layers"]


def test_the_architecture_lists_every_test_target():
    suites = re.search(r"^SUITES := (.+)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    assert {f"make test-{suite}" for suite in suites} <= set(names(rows("docs/architecture.md", "## Tests")))
