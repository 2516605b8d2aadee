"""`mcp-sidecar demo`."""

import sys
from typing import Any

import click

from mcp_sidecar.cli.options import SIDECAR_SETTINGS, flag_of, with_settings
from mcp_sidecar.demo import require_sdk
from mcp_sidecar.demo.options import bad_share_option, duration_option, rate_option
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings

# The demo brings its own server and one sidecar, and its clients speak plain HTTP.
_FIXED = ("upstream", "upstream_ip", "upstream_ca", "tls_cert", "tls_key", "only_replica")
_PASSED_ON = tuple(name for name in SIDECAR_SETTINGS if name not in _FIXED)
_PASSED_TO_HUB = ("console_token", "allowed_host", "trace_url", "threshold")
_ABANDON_AFTER = "15s"


def _flags_as_typed(given: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    """A child inherits our variables and reads the same file, so only the flags need repeating."""
    return [
        f"{flag_of(name)}={value}"
        for name in ("config", *names)
        for value in (given[name] if isinstance(given[name], tuple) else [given[name]])
        if value
    ]


@click.command()
@duration_option
@rate_option
@bad_share_option
@click.option("--fleet", type=click.IntRange(2, 8), metavar="N", help="Run this many servers and sidecars, and a hub.")
@with_settings(*_PASSED_ON, abandon_after=_ABANDON_AFTER)
def demo(settings: Settings, duration: float | None, rate: float, bad_share: float, fleet: int | None) -> None:
    """Run a sample server, the sidecar and live traffic.

    Midway through --duration, or after 45 s, a bad release takes over: one tool gains a required argument, and
    another slows down and crashes. There is also a greedy tenant, and an agent in a loop.
    The other options are those of `run`, and are passed on to it.
    """
    if fleet and settings.hub:
        raise UsageError("--fleet starts a hub of its own: leave out --hub or --fleet")
    require_sdk()
    import asyncio

    from mcp_sidecar.demo.launch import Plan, launch

    given = click.get_current_context().params
    flags = _flags_as_typed(given, _PASSED_ON)
    flags += [f"--name={settings.server_name('demo')}", f"--abandon-after={settings.abandon_after:f}s"]
    flags.append("--only-replica=on")
    plan = Plan(settings, flags, _flags_as_typed(given, _PASSED_TO_HUB), duration, rate, bad_share, fleet)
    sys.exit(asyncio.run(launch(plan)))
