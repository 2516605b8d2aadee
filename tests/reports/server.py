"""A server whose caller chooses each reply, and a client for it."""

import contextlib
import http.client
import json
from types import MappingProxyType

from tests.audit.upstream import Upstream
from tests.support import messages

TOOLS = ("search", "fetch", "unused")


class Obliging(Upstream):
    """Answers with what the test has put in `reply`."""

    reply = None
    definition = MappingProxyType({})  # more members for every tool

    def answer(self, method, params):
        if method == "tools/list":
            return {"tools": [messages.tool(name, **self.definition) for name in TOOLS]}
        return self.reply


class Client:
    def __init__(self, sidecar, server):
        self._sidecar, self._server = sidecar, server

    def send(self, message, reply=None, **headers):
        self._server.reply = reply and reply["result"]
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._sidecar.port, timeout=30)) as connection:
            connection.request("POST", "/mcp", json.dumps(message), {"Content-Type": "application/json"} | headers)
            connection.getresponse().read()

    def list_tools(self, **definition):
        self._server.definition = definition
        self.send(messages.stateless("tools/list"))

    def call(self, tool="search", reply=None, arguments=None, **headers):
        self.send(messages.call(tool, arguments=arguments), reply or messages.text_result(), **headers)
