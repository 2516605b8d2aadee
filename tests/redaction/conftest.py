from datetime import UTC, datetime

import msgspec
import pytest

from mcp_sidecar.model.entry import Entry, Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.settings import Settings


class Desk:
    """A redactor, handed events as the tracker hands them."""

    def __init__(self, key=b"key", secrets=(), **settings):
        self.health = Health()
        self.redactor = Redactor(Settings(**settings), key, self.health, secrets)
        self.text = self.redactor.text

    def redact(self, event="tool.started", payload=None, **fields):
        event = Event(1, event, datetime(2026, 1, 1, tzinfo=UTC), "server", "instance", **fields)
        return self.again(event, payload)

    def again(self, earlier, payload=None, **changes):
        entry = Entry(msgspec.structs.replace(earlier, **changes))
        redacted = self.redactor.redact(entry, payload or Payload()).event
        msgspec.json.encode(redacted)
        return redacted

    def shape(self, arguments, schema=None, credentials=()):
        return self.redact(payload=self.payload(arguments, schema=schema, credentials=credentials)).arguments

    def finish(self, arguments=None, *, tool="search", outcome="tool_error", **payload):
        return self.redact("tool.finished", self.payload(arguments, **payload), tool=tool, outcome=outcome)

    @staticmethod
    def payload(arguments=None, *, schema=None, result=None, **others):
        def raw(value):
            return (
                value if value is None else msgspec.Raw(value if type(value) is bytes else msgspec.json.encode(value))
            )

        return Payload(arguments=raw(arguments), input_schema=schema, result=raw(result), **others)

    @property
    def counts(self):
        return dict(+self.health.redactions)


@pytest.fixture(scope="session")
def make_desk():
    return Desk


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def capturing():
    return Desk(capture="all")
