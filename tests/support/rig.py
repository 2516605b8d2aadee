"""A sidecar in front of a scripted server."""

import uuid

from tests.support import messages as m
from tests.support.sidecar import Sidecar, eventually
from tests.support.wire import Client, Upstream, post, succeed

ENDINGS = ("tool.finished", "tool.rejected", "tool.abandoned")


class Rig:
    def __init__(self, *flags, data_dir, env=None, **options):
        self.upstream = Upstream()
        flags = ("--upstream", self.upstream.url, "--drain-timeout", "2s", *flags)
        self.sidecar = Sidecar(*flags, data_dir=data_dir, env=env, **options)
        self.port, self._clients, self._since = self.sidecar.port, [], 0

    def serve(self, script):
        """A decorator."""
        self.upstream.script = script

    def answer(self, *messages, status=200, headers=None):
        """Answer the next requests with these, in order."""
        left = list(messages)
        self.serve(lambda _, peer: peer.reply(left.pop(0), status, headers))

    def client(self):
        self._clients.append(Client(self.port))
        return self._clients[-1]

    def post(self, body=b"", headers=None, **options):
        return post(self.port, body, headers, **options)

    @property
    def seen(self):
        """The last request that reached the server."""
        return self.upstream.requests[-1]

    def events(self, *names):
        events = (event for event in self.sidecar.events()[self._since :] if event.get("method") != "test/mark")
        return [event for event in events if not names or event["event"] in names]

    def settled(self, *names):
        """The events, once everything sent so far has been reported."""
        mark, script, seen = uuid.uuid4().hex[:8], self.upstream.script, len(self.upstream.requests)
        self.serve(succeed)
        self.post(m.stateless("test/mark", mark))
        self.sidecar.wait_for(rpc_id=mark)
        self.serve(script)
        del self.upstream.requests[seen:]
        return self.events(*names)

    def ending(self):
        """The one terminal event."""
        eventually(
            lambda: self.events(*ENDINGS), describe=lambda: "".join(self.sidecar.stdout[-5:] + self.sidecar.stderr)
        )
        (event,) = self.settled(*ENDINGS)
        return event

    def verdict(self):
        event = self.ending()
        return event["outcome"], event["reason"]

    def reset(self):
        for client in self._clients:
            client.close()
        self.settled()
        self._clients, self._since = [], len(self.sidecar.events())
        self.upstream.requests.clear()
        self.serve(succeed)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.sidecar.stop()
        self.upstream.close()
