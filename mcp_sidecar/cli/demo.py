"""`mcp-sidecar demo`."""

import sys
from typing import Any

import click

from mcp_sidecar.cli.options import DECLARATIONS, flag_of, with_settings
from mcp_sidecar.demo import require_sdk
from mcp_sidecar.demo.options import bad_share_option, duration_option, rate_option
from mcp_sidecar.settings import Settings

# The demo brings its own server and one sidecar, and its clients speak plain HTTP.
_FIXED = ("upstream", "upstream_ca", "tls_cert", "tls_key", "only_replica")
_PASSED_ON = tuple(name for name in DECLARATIONS if name not in _FIXED)
_ABANDON_AFTER = "15s"


def _flags_as_typed(given: dict[str, Any]) -> list[str]:
    """The sidecar inherits our variables and reads the same file, so only the flags need repeating."""
    return [
        f"{flag_of(name)}={value}"
        for name in ("config", *_PASSED_ON)
        for value in (given[name] if isinstance(given[name], tuple) else [given[name]])
        if value
    ]


@click.command()
@duration_option
@rate_option
@bad_share_option
@with_settings(*_PASSED_ON, abandon_after=_ABANDON_AFTER)
def demo(settings: Settings, duration: float | None, rate: float, bad_share: float) -> None:
    """Run a sample server, the sidecar and live traffic.

    Midway through --duration, or after 45 s, a bad release takes over: one tool gains a required argument, and
    another slows down and crashes. There is also a greedy tenant, and an agent in a loop.
    The other options are those of `run`, and are passed on to it.
    """
    require_sdk()
    import asyncio

    from mcp_sidecar.demo.launch import launch

    flags = _flags_as_typed(click.get_current_context().params)
    flags += [f"--name={settings.server_name('demo')}", f"--abandon-after={settings.abandon_after:f}s"]
    flags.append("--only-replica=on")
    sys.exit(asyncio.run(launch(flags, settings, duration, rate, bad_share)))
