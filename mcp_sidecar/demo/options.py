"""The options that the demo command shares with its server and its traffic."""

from collections.abc import Callable
from typing import Any

import click

from mcp_sidecar.settings import values

CHANGE_AFTER = 45.0


def parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def callback(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return callback


duration_option = click.option(
    "--duration", metavar="TIME", callback=parsed(values.seconds), help="Stop after this long; else at Ctrl-C."
)
rate_option = click.option(
    "--rate", type=click.FloatRange(0.01, 1000), default=4.0, show_default=True, help="Tool calls a second, roughly."
)
bad_share_option = click.option(
    "--bad-share",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="The share of calls with bad arguments or an unknown tool.",
)
