"""The server that the Python SDK runs the conformance suite against, which setup.sh unpacks beside the peers."""

import logging
import sys

from plumbing import serve

sys.path.append(sys.argv[1])

from mcp_everything_server.server import event_store, mcp

logging.disable()
if sys.argv[2] == "stdio":
    mcp.run()
else:
    serve(mcp.streamable_http_app(event_store=event_store, retry_interval=100))
