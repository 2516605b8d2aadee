"""`mcp-sidecar check`."""

import asyncio
import re
import signal
import ssl
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mcp_sidecar.cli.options import json_option, variable_of
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.revisions import REVISIONS
from mcp_sidecar.settings import values

if TYPE_CHECKING:
    from mcp_sidecar.check.client import Target
    from mcp_sidecar.check.runner import Run
    from mcp_sidecar.store.source import Source

_FILE = click.Path(path_type=Path, dir_okay=False)

Value = TypeVar("Value")


class _WithServerCommand(click.Command):
    """What follows `--` is the server's command, and never a URL."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = tuple(args[end + 1 :])
        return rest


def _secret_option(name: str, variable: str, help: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(name, metavar="TOKEN", envvar=variable_of(variable), show_envvar=True, help=help)


@click.command(cls=_WithServerCommand, short_help="Check a server against the protocol and its saved contract.")
@click.argument("url", required=False, metavar="URL | -- CMD...")
@click.option("--plan", type=_FILE, help="A TOML file that names calls to make besides those to read-only tools.")
@click.option(
    "--protocol",
    "revisions",
    type=click.Choice(REVISIONS),
    metavar="REVISION",
    multiple=True,
    help="Check under this revision; else under those that the server offers.  [repeatable]",
)
@_secret_option("--token", "check_token", "A bearer token.")
@_secret_option("--restricted-token", "check_restricted_token", "A second token, with fewer permissions.")
@click.option(
    "--header", "-H", "headers", metavar="NAME:VALUE", multiple=True, help="An HTTP header to send.  [repeatable]"
)
@click.option("--ca", type=_FILE, help="Trust this PEM bundle for https.")
@click.option("--from", "origin", metavar="SOURCE", help="The console URL or data folder of the sidecar in front.")
@_secret_option("--console-token", "console_token", "That console's token.")
@click.option("--save", type=_FILE, help="Write the server's contract to this file.")
@click.option("--baseline", type=_FILE, help="Fail on a breaking change since this contract was saved.")
@click.option("--skip", metavar="CHECK", multiple=True, help="Leave out a check or a dimension.  [repeatable]")
@click.option("--require", metavar="CHECK", multiple=True, help="Fail if this one has to be skipped.  [repeatable]")
@click.option("--timeout", metavar="TIME", default="10s", show_default=True, help="The wait for each answer.")
@click.option("--junit", type=_FILE, help="Also write JUnit XML to this file.")
@click.option("--rules", is_flag=True, help="Show the rule of every check, not only of those that fail.")
@json_option
def check(url: str | None, command: tuple[str, ...], **given: Any) -> int:
    """Check a server against the protocol, and against its own saved contract.

    It calls only tools that are marked read-only, and those that --plan names.
    """
    from mcp_sidecar.check import report
    from mcp_sidecar.check.checks import named
    from mcp_sidecar.check.contract import read_contracts
    from mcp_sidecar.check.plan import Plan, read_plan
    from mcp_sidecar.check.probe import Options
    from mcp_sidecar.check.runner import run_checks

    target, name = _target(url, command, given)
    options = Options(
        target,
        plan=read_plan(given["plan"]) if given["plan"] else Plan(),
        revisions=given["revisions"],
        restricted_token=None if command else _token("--restricted-token", given["restricted_token"]),
        baseline=read_contracts(given["baseline"]) if given["baseline"] else None,
        store=_store(given["origin"], given["console_token"]) if given["origin"] else None,
        timeout=_parsed("--timeout", values.seconds, given["timeout"]),
        skip=named("--skip", given["skip"]),
        require=named("--require", given["require"]),
    )
    if options.plan.restart is True and not command:
        raise UsageError(f"{given['plan']}: over HTTP, `restart` must be the command that restarts the server")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a server that we started is stopped
    run = asyncio.run(run_checks(options))

    if given["as_json"]:
        click.echo(report.as_json(name, run.results))
    else:
        report.print_table(name, run.results, given["rules"])
    if given["junit"]:
        _write(given["junit"], report.as_junit(name, run.results))
    saved = _save(run, given["save"], given["baseline"]) if given["save"] else True
    return int(run.failed() or not saved)


def _target(url: str | None, command: tuple[str, ...], given: dict[str, Any]) -> tuple["Target", str]:
    """With a name for reports, which leaves out arguments and queries: they may hold a key."""
    from mcp_sidecar.check.http_channel import Endpoint, with_token
    from mcp_sidecar.check.masking import without_secrets
    from mcp_sidecar.export.terminal import printable
    from mcp_sidecar.redaction.urls import secrets_in_path

    if bool(url) == bool(command):
        raise UsageError("give either the server's URL, or -- and its command; see `mcp-sidecar check --help`")
    if not url:
        return command, printable(f"{Path(command[0]).name} on stdio")
    address, mark, query = url.partition("?")
    if "@" in address.rpartition("://")[2].partition("/")[0]:
        raise UsageError("leave credentials out of the URL: give --token or --header")
    upstream = _parsed("the URL", values.upstream, address)
    base = f"http{'s' * upstream.tls}://{upstream.authority}{upstream.path or '/mcp'}"
    headers = with_token(dict(map(_header, given["headers"])), _token("--token", given["token"]))
    if given["ca"]:
        _parsed("--ca", lambda path: ssl.create_default_context(cafile=path), str(given["ca"]))
    endpoint = Endpoint(base + mark + query, headers, upstream.socket, given["ca"])
    name = without_secrets(base, secrets_in_path(upstream.path))
    return endpoint, printable(str(upstream) if upstream.socket else name)


def _header(text: str) -> tuple[str, str]:
    from mcp_sidecar.check.http_channel import HEADER_NAME

    match = re.fullmatch(rf"\s*({HEADER_NAME})\s*[:=]\s*([ -~]*?)\s*", text)
    if match is None:
        raise UsageError("--header: expected NAME:VALUE, in printable ASCII")
    return match[1], match[2]


def _token(flag: str, text: str | None) -> str | None:
    token = (text or "").strip().removeprefix("Bearer ").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError(f"{flag}: expected one line of printable ASCII")
    return token or None


def _store(origin: str, token: str | None) -> "Source":
    from mcp_sidecar.query.logs import LogFile
    from mcp_sidecar.query.remote import RemoteStore
    from mcp_sidecar.query.trail import locate

    source, *_ = locate(origin, token)
    if isinstance(source, LogFile):
        raise UsageError("--from: a log cannot be asked about a call just made; give a console's URL or a data folder")
    if isinstance(source, RemoteStore):
        source.status()  # a wrong address or token is told before any call is made
    return source


def _parsed(source: str, parse: Callable[[str], Value], text: str) -> Value:
    try:
        return parse(text)
    except (ValueError, OSError) as error:
        raise UsageError(f"{source}: {error}") from None


def _save(run: "Run", path: Path, baseline: Path | None) -> bool:
    from mcp_sidecar.check.contract import contracts_text

    contracts = [contract for contract in run.contracts if contract]
    if len(contracts) < len(run.contracts):
        refusal = "the server's lists could not be read whole"
    elif run.failed("contract.") and baseline and baseline.resolve() == path.resolve():
        refusal = "the next run would then pass; to accept the change, save without --baseline"
    else:
        _write(path, contracts_text(contracts))
        return True
    print(f"mcp-sidecar: {path} was not written: {refusal}", file=sys.stderr)
    return False


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
