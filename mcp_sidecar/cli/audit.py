"""`mcp-sidecar audit`."""

import click

from mcp_sidecar.cli.audit_export import export
from mcp_sidecar.cli.audit_verify import verify


@click.group(commands=[export, verify])
def audit() -> None:
    """Export the audit trail, or check its integrity."""
