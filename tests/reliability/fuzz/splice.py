"""The splice, against Python's JSON parser: a request that it reads is seen, and gains trace context alone."""

import json
import re

from mcp_sidecar.protocol import lenient_json
from mcp_sidecar.protocol.json_limits import SMALL
from mcp_sidecar.protocol.messages import as_request, read_messages
from mcp_sidecar.protocol.splice import spliced, trace_context_edits

OURS = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
CONTEXT = ("traceparent", "tracestate")
KEYS = (b"params", b"_meta", b"\\u005fmeta", b"traceparent", b"tracestate", b"method", b"name", b"id", b"error")
VALUES = (b"{}", b"{ }", b"[{}]", b'""', b"NaN", b"-Infinity", b"1e999", b"null", b"[" * 120 + b"]" * 120)
IN_STRINGS = (b"\\ud800", b"\\uDC00", b"\\\\", b'\\"', b"\xff", b"\xef\xbb\xbf", b":NaN,", b"{", b"]", b"ud800")
SEEDS = [
    b'{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"_meta":{},"b":[1,"x"]}}}',
    b'[{"method":"a","params":{ }}, {"params":{"_meta":{"traceparent":"x","tracestate":"y"}},"method":"b"}]',
    b'{"method":"a","params":{"cursor":[1.5,"\\ud83d\\ude00"],"_meta":{"baggage":null,"progressToken":"p"}}}',
]
WORDS = [*KEYS, *VALUES[:-1], *IN_STRINGS]


def mutated(body, random):
    member = b'"%b":%b' % (random.choice(KEYS), random.choice(VALUES))
    where, what = random.choice(
        [(rb'(?<=[{,])(?=")', member + b","), (rb"(?<={)(?= *})", member), (rb'(?<=:")', random.choice(IN_STRINGS))]
    )
    place = random.choice([found.start() for found in re.finditer(where, body)] or [0])
    return body[:place] + what + body[place:]


class Members(list):
    """An object, with its order and its repeated keys."""

    def get(self, name):
        return dict(self).get(name)


def parsed(body):
    text = body.decode("utf-8-sig", "surrogateescape")
    return json.loads(text, object_pairs_hook=Members, parse_float=Number, parse_int=Number, parse_constant=Number)


class Number(str):
    """As it was spelled."""


def is_request(message):
    return type(message) is Members and type(message.get("method")) is str


def without_context(request):
    params = request.get("params")
    meta = params.get("_meta") if type(params) is Members else None
    if type(meta) is Members:
        meta[:] = [member for member in meta if member[0] != "traceparent" and member != ("tracestate", "k=v")]
        if not meta:
            params[:] = [member for member in params if member[1] is not meta]


def check(body):
    if len(body) % 64 == 0:  # a large body is read another way
        body += b" " * SMALL
    read_messages(lenient_json.completed(body))
    source, messages = read_messages(body)
    requests = list(filter(None, map(as_request, messages)))
    after = spliced(body, [edit for each in requests for edit in trace_context_edits(each, source, OURS, "k=v", None)])
    try:
        before = parsed(body)
    except RecursionError:
        return
    except ValueError:
        # What is nested over 100 deep is skipped unchecked, so a mistake there goes unnoticed.
        assert after == body or body.count(b"[") + body.count(b"{") > 100
        return
    after = parsed(after)
    sent, got = (list(filter(is_request, each if type(each) is list else [each])) for each in (before, after))
    assert len(requests) == len(sent)
    for original, forwarded in zip(sent, got, strict=True):
        params = original.get("params")
        if type(params) is Members and type(dict(params).get("_meta", Members())) is Members:
            meta = forwarded.get("params").get("_meta")
            assert meta.get("traceparent") == OURS
            was = [key for key, _ in params.get("_meta") or ()]
            assert all([key for key, _ in meta].count(name) == max(1, was.count(name)) for name in CONTEXT)
        without_context(original)
        without_context(forwarded)
    assert after == before
