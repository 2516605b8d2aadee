"""`mcp-sidecar audit`."""

import click

from mcp_sidecar.cli.audit_export import export
from mcp_sidecar.cli.audit_verify import verify
from mcp_sidecar.model.allocator import reuse_freed_buffers


@click.group(commands=[export, verify])
def audit() -> None:
    """Export the audit trail, or check its integrity."""
    reuse_freed_buffers()
