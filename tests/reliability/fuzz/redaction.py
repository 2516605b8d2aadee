"""A secret is planted wherever the input has a `§`. Whatever stands around it, it reaches no output."""

import json
from datetime import UTC, datetime

import msgspec

from mcp_sidecar.model.entry import Entry, Payload
from mcp_sidecar.model.event import Event
from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.messages import as_request, read_messages
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.redaction.stream import StreamMasker
from mcp_sidecar.settings import Settings
from tests.reliability.fuzz.cuts import pieces

PLACE = "§".encode()
CORE = "Zq7Xw3Kv9Jm2Rt5Yp8"
# One that its format gives away, and one that is known only as the caller's credential.
SECRETS = [("ghp_" + CORE * 2, ()), (CORE, (CORE,))]
SEEDS = [
    '{"a":"x § y","§":[1,{"password":"§"}],"url":"https://u:§@h/p?q=§"}'.encode(),
    'Authorization: Bearer §\n{"name": "TOKEN", "value": "a\\"§"} ada@example.org 4111111111111111'.encode(),
    b"-----BEGIN RSA PRIVATE" + " KEY-----\n§\n-----END\r§".encode(),
]
WORDS = [PLACE, b"password=", b"Bearer ", b"://", b"\\n", b"%20", b"\\u0041", b"[redacted:", b"\\ud800", b"NaN"]
HEALTH = Health()
SHAPING, CAPTURING = (Redactor(Settings(capture=mode, max_capture=256), b"key", HEALTH) for mode in ("shape", "all"))


def outputs(data, known):
    text = data.decode(errors="replace")
    yield CAPTURING.text(text, known)
    masker = StreamMasker(CAPTURING, known)
    yield (b"".join(map(masker.feed, pieces(data))) + masker.flush()).decode(errors="replace")

    messages = read_messages(b'{"method":"tools/call","params":{"arguments":%b}}' % data)[1]
    request = as_request(messages[0]) if messages else None
    arguments = (request and request.params.arguments) or msgspec.Raw(json.dumps({text: text}).encode())
    for redactor in (SHAPING, CAPTURING):
        facts = {"tool": text, "rpc_id": text, "client": text, "resource": text, "outcome": "tool_error"}
        event = Event(1, "tool.finished", datetime(2026, 1, 1, tzinfo=UTC), "server", "instance", **facts)
        payload = Payload(known, arguments, result=arguments, error_text=text)
        yield msgspec.json.encode(redactor.redact(Entry(event), payload).event).decode()


def check(template):
    if any(CORE[start : start + 8].encode() in template for start in range(len(CORE) - 7)):
        return  # the fuzzer has spelled out a part of the secret by itself
    for secret, known in SECRETS:
        for output in outputs(template.replace(PLACE, f" {secret} ".encode()), known):
            assert CORE[:12] not in output and CORE[-12:] not in output, output
    assert not HEALTH.errors
