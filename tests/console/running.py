"""A real `mcp-sidecar console` process, and its queries."""

import contextlib
import http.client
import json
import subprocess

from mcp_sidecar.console.options import Options
from mcp_sidecar.console.queries import Queries
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.local import LocalStore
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


def ask(folder, name, **parameters):
    """One query of the API on a store, in this process."""
    queries = Queries([LocalStore(folder)], Options.of(Settings()))
    answer = queries.answer(name, [(key, str(value)) for key, value in parameters.items()])
    assert answer.status == 200, answer.body
    return json.loads(answer.body)
