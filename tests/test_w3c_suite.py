"""The W3C Trace Context suite, from the folder that W3C_TRACE_CONTEXT_DIR names.

The suite posts a list of URLs to a service, and judges the trace headers with which the service calls each of them.
Here the service makes each into a tool call through the sidecar, and the tool calls the URL with the context it got.
"""

import json
import os
import re
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support import messages as m
from tests.support.wire import Client, Upstream, free_port, succeed

FOLDER = os.environ.get("W3C_TRACE_CONTEXT_DIR")

pytestmark = pytest.mark.skipif(not FOLDER, reason="W3C_TRACE_CONTEXT_DIR does not name the suite's `test` folder")


def in_headers(request):
    """Repeats and odd spellings too, since the suite is about those."""
    return [(name, value) for name, value in request.fields if "trace" in name.lower()]


def in_meta(request):
    return [(name, value) for name, value in request.json["params"]["_meta"].items() if name.startswith("trace")]


def post(port, path, headers, content):
    body = json.dumps(content)
    fields = [("Host", "127.0.0.1"), ("Content-Type", "application/json"), ("Content-Length", len(body)), *headers]
    head = "".join(f"{name}: {value}\r\n" for name, value in fields)
    with Client(port) as client:
        assert client.send(f"POST {path} HTTP/1.1\r\n{head}\r\n{body}".encode("latin-1")).response().status == 200


@pytest.mark.parametrize("context_of", [in_headers, in_meta])
def test_every_case_passes(start_sidecar, context_of):
    suite_port = free_port()

    def tool(request, peer):
        action = request.json["params"]["arguments"]
        post(suite_port, urlsplit(action["url"]).path, context_of(request), action["arguments"])
        succeed(request, peer)

    def service(request, peer):
        for action in request.json:
            post(sidecar.port, "/mcp", in_headers(request), m.call(arguments=action))
        peer.reply({})

    with Upstream(tool) as server, Upstream(service) as front:
        sidecar = start_sidecar("--upstream", server.url)
        settings = {
            "SPEC_LEVEL": "2",
            "STRICT_LEVEL": "2",
            "HARNESS_HOST": "127.0.0.1",
            "HARNESS_PORT": str(suite_port),
        }
        command = [sys.executable, "-B", "test.py", f"{front.url}/test"]
        run = subprocess.run(command, cwd=FOLDER, env=os.environ | settings, capture_output=True, text=True)

    ran = re.search(r"\nRan (\d+) tests in .*\n\nOK\n$", run.stderr)  # a skipped case would be named after the OK
    assert ran, run.stderr
    assert int(ran[1]) >= 41
