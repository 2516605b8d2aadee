"""The entry point. Exit codes: 0 fine, 1 a finding, 2 wrong use."""

import gc
import importlib.util
import sys
from os.path import isdir, isfile

import click

from mcp_sidecar import __version__
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.lean_imports import deferring

# Each is the function of that name in the module of that name.
COMMANDS = (
    "run",
    "stdio",
    "demo",
    "trace",
    "events",
    "audit",
    "tools",
    "errors",
    "releases",
    "top",
    "runs",
    "clients",
    "check",
    "console",
    "hub",
    "inject",
    "drain",
)

# hatch_build.py puts all compiled code in this one library.
_BUILD = "compiled" if importlib.util.find_spec("mcp_sidecar.compiled__mypyc") else "pure Python"


class _LazyGroup(click.Group):
    """Imports only the command that runs, so that the stdio wrapper starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with deferring("bz2", "lzma", "difflib"):  # for shutil's archives, and for misspelt options
            command: click.Command = getattr(importlib.import_module(f"mcp_sidecar.cli.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            import difflib

            known = {name: name for name in COMMANDS} | {name: f"audit {name}" for name in ("export", "verify")}
            if near := difflib.get_close_matches(args[0].lower(), known, 1):
                raise UsageError(f"there is no command {args[0]!r}; did you mean `mcp-sidecar {known[near[0]]}`?")
        return super().resolve_command(ctx, _with_expanded_sources(args))


def _with_expanded_sources(args: list[str]) -> list[str]:
    """A shell turns `--from *.log` into one `--from` and many files. Each gets a `--from` of its own."""
    repeated: list[str] = []
    for at, word in enumerate(args):
        if word == "--":
            return repeated + args[at:]
        if repeated[-2:-1] == ["--from"] and any(exists(word) and exists(repeated[-1]) for exists in (isfile, isdir)):
            repeated.append("--from")
        repeated.append(word)
    return repeated


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="mcp-sidecar", message=f"%(prog)s, version %(version)s ({_BUILD})")
def cli() -> None:
    """Traces, events, metrics and an audit trail for any MCP server."""


def main() -> None:
    gc.set_threshold(20_000)  # imports and reports make many objects and few cycles
    try:
        sys.exit(cli.main(prog_name="mcp-sidecar", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mcp-sidecar"
        _complain(f"{error.format_message()}{_misplaced(error)} See `{command} --help`.")
    except (UsageError, click.ClickException) as error:
        _complain(str(error))
    except click.Abort:
        sys.exit(130)
    sys.exit(2)


def _misplaced(error: click.UsageError) -> str:
    if not isinstance(error, click.NoSuchOption) or error.possibilities or error.ctx is None:
        return ""
    if error.ctx.parent is None:
        return " Options follow the command."
    if error.ctx.info_name in ("run", "stdio") and "--" not in sys.argv:
        return " If it is the server's, put -- before the server's command."
    return ""


def _complain(message: str) -> None:
    click.echo(f"mcp-sidecar: {printable(message)}", err=True)
