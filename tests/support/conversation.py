"""The tracker with a clock that the test turns, so that a test reads like the exchange it describes."""

import json

import msgspec

from mcp_sidecar.model.entry import Identity
from mcp_sidecar.protocol.messages import as_request, read_messages
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.local_calls import LocalCallStore
from mcp_sidecar.tracking.exchange import Origin, Stream
from mcp_sidecar.tracking.tracker import Tracker
from tests.support.wire import as_bytes


class Conversation:
    def __init__(self, store=None, defer=None, **settings):
        self.now, self.entries, self.events = 1_800_000_000.0, [], []
        store = store or LocalCallStore(None, lambda: None)
        self.tracker = Tracker(
            Settings(**settings), "s", "i", self._publish, lambda *_: True, store, lambda t, _: t, b"key", defer
        )

    def _publish(self, entry, payload):
        self.entries.append(entry)
        self.events.append(json.loads(msgspec.json.encode(entry.event)))

    def wait(self, seconds):
        self.now += seconds
        self.tracker.expire(self.now)

    def send(self, message, *, caller="", transport="http", **headers):
        """Returns the stream, for `reply` and `close`."""
        origin, body = Origin(transport, identity=Identity(caller_key=caller)), as_bytes(message)
        for name, value in headers.items():
            assert hasattr(origin, name)
            setattr(origin, name, value)
        stream = Stream(origin, self.now, [], [], [])
        for each in read_messages(body)[1]:
            if request := as_request(each):
                may_continue = self.tracker.may_continue(request, self.now)
                continued = self.tracker.continued_call(request, origin) if may_continue else None
                stream.arrivals.append(self.tracker.place(request, origin, len(body), continued))
            else:
                stream.client_answers.append(each)
        self.tracker.received(stream)
        return stream

    def reply(self, stream, message, status=200):
        stream.status, body = status, as_bytes(message)
        for each in read_messages(body)[1]:
            self.tracker.replied(stream, each, len(body), self.now)

    def close(self, stream, failure=None):
        self.tracker.closed(stream, failure, self.now)

    def exchange(self, message, answer=b"", status=200, *, takes=0.0, new_session=None, **origin):
        stream = self.send(message, **origin)
        stream.new_session_id = new_session
        self.now += takes
        self.reply(stream, answer, status)
        self.close(stream)
        return stream

    def named(self, *names):
        return [event for event in self.events if event["event"] in names]

    @property
    def story(self):
        """The names of the events about calls and tasks."""
        return [event["event"] for event in self.events if event["event"].startswith(("tool.", "task."))]

    @property
    def ending(self):
        (event,) = self.named("tool.finished", "tool.rejected", "tool.abandoned")
        return event

    @property
    def verdict(self):
        return self.ending["event"], self.ending["outcome"], self.ending["reason"]

    @property
    def statuses_left(self):
        """Each status that a task has left, and the seconds that it lasted."""
        return [(e["previous_status"], e["previous_status_ms"] / 1000) for e in self.events if "previous_status" in e]

    @property
    def findings(self):
        return [event["kind"] for event in self.named("compat.finding")]
