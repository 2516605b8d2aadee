import os
import signal

import click

from mcp_sidecar.cli.options import SIDECAR_SETTINGS, with_settings
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings

_HTTP_ONLY = {
    *("upstream", "listen", "rewrite_host", "tls_cert", "tls_key", "upstream_ca", "redis_url"),
    *("subject_claim", "tenant_claim", "scopes_claim", "subject_header", "tenant_header", "scopes_header"),
    *("run_header", "client_header"),
    *("jwks_url", "jwt_issuer", "jwt_audience", "subject", "max_body", "max_headers", "max_buffered"),
    *("header_timeout", "body_timeout", "connect_timeout", "client_idle", "upstream_idle"),
    *("resume_window", "session_idle", "max_children", "child_idle", "upstream_ip", "max_connections"),
}


@click.command(short_help="Wrap a stdio server for a desktop client.")
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
@with_settings(
    *(name for name in SIDECAR_SETTINGS if name not in _HTTP_ONLY), admin="off", console="off", hub_flush_timeout="2s"
)
def stdio(settings: Settings, command: tuple[str, ...]) -> int:
    """Start COMMAND and relay stdin and stdout to it. Events go to stderr and the audit store.

    It opens no port unless --admin or --console is given, and exits as COMMAND does.
    """
    if not command:
        raise UsageError("name the server's command: mcp-sidecar stdio -- COMMAND...")
    from mcp_sidecar.app.core import run_loop
    from mcp_sidecar.app.wrapper import run_wrapper

    status = run_loop(run_wrapper(settings, command))
    if status < 0:  # a signal ended the child, and our parent should see the same
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
