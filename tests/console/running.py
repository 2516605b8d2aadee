"""A real `mcp-sidecar console` process."""

import contextlib
import http.client
import json
import subprocess

from tests.support.sidecar import COMMAND, clean_environment


@contextlib.contextmanager
def console(*arguments):
    """Yields its URL."""
    command = [*COMMAND, "console", "--console", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean_environment()) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def request(url, path, method="GET", **headers):
    """The response, with its `body` and, if that is JSON, its `data`."""
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.body = response.read()
    response.data = json.loads(response.body) if "json" in response.headers["Content-Type"] else None
    return response
