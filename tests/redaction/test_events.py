import subprocess
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.model.entry import Entry, Payload, Span
from mcp_sidecar.model.event import Change, Event, Violation
from mcp_sidecar.model.trace import TraceContext
from tests.redaction.samples import PERSONAL, TOKENS, noise

TOKEN = "ghp_" + noise(36)
OURS = {
    *("event", "server", "instance", "trace_id", "span_id", "exchange_trace_id", "call_id", "session_ref", "task_ref"),
    *("outcome", "reason", "decision", "identity", "transport", "initiator", "kind", "definition_hash", "mac"),
    *("key_id", "parent_span_id", "evidence", "error_ref", "arguments_ref", "unread"),
}
WHO = {"subject", "tenant", "scopes"}


def everywhere(text, but=frozenset()):
    by_type = {
        str | None: text,
        tuple[str, ...] | None: ("first", text),
        tuple[Violation, ...] | None: (Violation(text, text),),
        tuple[Change, ...] | None: (Change(text, text, True, text, text),),
    }
    fields = msgspec.structs.fields(Event)
    return {
        field.name: by_type[field.type] for field in fields if field.type in by_type and field.name not in OURS | but
    }


@pytest.mark.parametrize("mode", ["shape", "errors", "all"])
@pytest.mark.parametrize("secret", [TOKEN, "4111 1111 1111 1111", "ada@example.org"])
def test_patterns_apply_to_every_string_from_traffic(make_desk, mode, secret):
    fields = everywhere(f"x {secret}", but=set() if secret == TOKEN else {"subject"})
    event = make_desk(capture=mode).redact("request.finished", outcome="tool_error", **fields)
    assert secret not in repr(event)
    assert event.tool.startswith("x [redacted:")


def test_a_credential_is_masked_in_names_that_were_clean_for_another_caller(desk):
    fields = everywhere("is%20open%20sesame", but=WHO)
    assert desk.redact(**fields).tool == "is%20open%20sesame"
    assert "sesame" not in repr(desk.redact(payload=Payload(("open sesame",)), **fields))
    assert desk.redact(**fields).tool == "is%20open%20sesame"


def test_strings_are_bounded_and_can_be_encoded(desk):
    event = desk.redact(**everywhere("\ud800é" * 1_000_000) | {"capabilities": ("a",) * 100_000})
    assert len(msgspec.json.encode(event)) < 16_000
    assert event.tool.startswith("?é?é") and event.tool.endswith("…")
    assert event.capabilities[-1] == "…"


@pytest.mark.parametrize("padding", range(215, 256, 5))
def test_a_secret_is_masked_before_the_cut(desk, padding):
    assert "ghp" not in desk.redact(tool="x" * padding + f" {TOKEN} " + "y" * 99).tool


def test_a_credential_longer_than_a_name_is_masked(desk):
    credential = noise(9000)
    assert desk.redact(payload=Payload((credential,)), client=f"a {credential}").client == "a [redacted:credential]…"


def test_the_servers_own_secrets_are_masked_for_every_caller(make_desk):
    secret = noise(24)
    desk = make_desk(secrets=(secret, "search"), capture="all")
    event = desk.finish(tool="search", result=[secret], error_text=f"search {secret}")
    assert (event.tool, event.error_text) == ("search", "[redacted:credential] [redacted:credential]")
    assert event.result == [desk.redact(server_version=secret).server_version] == ["[redacted:credential]"]


def test_a_field_added_later_is_masked():
    program = f"""
import datetime, mcp_sidecar.model.event as events
class Event(events.Event):
    note: str | None = None
    extras: dict | None = None
    opaque: object = None
events.Event = Event
from mcp_sidecar.model.entry import Payload, Entry
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.settings import Settings
event = Event(1, "e", datetime.datetime.now(), "s", "i", note="{TOKEN}", extras={{"a": ["{TOKEN}"]}}, opaque=b"{TOKEN}")
Redactor(Settings(), b"key", Health()).redact(Entry(event), Payload())
print(event.note, event.extras, event.opaque)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == "[redacted:code_host_token] {'a': ['[redacted:code_host_token]']} None\n"


FRAGMENTS = st.sampled_from(
    [secret for _, secret in TOKENS[::6] + PERSONAL]
    + [
        "[redacted:key]",
        "[redacted:",
        "password=",
        "token: ",
        "?a=",
        "://",
        "@",
        "%",
        "\\",
        '"',
        " ",
        "x" * 120,
        "hunter22",
    ]
)


@pytest.fixture(scope="module", params=["shape", "all"])
def shared_desk(request, make_desk):
    return make_desk(capture=request.param, redact_pattern=("act",))


@given(st.lists(FRAGMENTS | st.text(st.characters(), max_size=4), max_size=8).map("".join))
def test_redacting_again_changes_nothing_and_counts_nothing(shared_desk, text):
    payload = shared_desk.payload({"a": 1}, credentials=("hunter22", "redacted"))
    first = shared_desk.redact(payload=payload, tool=text, run_id=text, subject=text, resource=text, detail=text)
    counts = shared_desk.counts
    assert shared_desk.again(first, payload) == first
    assert shared_desk.counts == counts
    assert not shared_desk.health.errors


def test_a_caller_cannot_leave_the_audit_by_sending_names_as_credentials(desk):
    facts = {"tool": "drop_table", "subject": "mallory-1", "tenant": "acme-corp", "method": "tools/call"}
    credentials = (*facts.values(), "table_name", "db:admin")
    payload = desk.payload({"table_name": "x"}, schema={"properties": {"table_name": {}}}, credentials=credentials)
    started = desk.redact(payload=payload, scopes=("db:admin",), **facts)
    finished = desk.again(started, Payload(credentials), event="tool.finished")
    assert {name: getattr(finished, name) for name in facts} == facts
    assert (finished.scopes, finished.arguments) == (("db:admin",), {"table_name": "string(1)"})


def test_a_name_that_the_server_never_listed_may_be_a_credential(desk):
    assert desk.redact(payload=Payload(("drop_table",)), tool="drop_table").tool == "[redacted:credential]"


def test_ids_that_find_the_chain_survive(desk):
    ids = {"rpc_id": "4111111111111111", "request_id": "41111111-1111-4111-8111-111111111111", "run_id": "nightly:42"}
    event = desk.redact(subject="ada@example.org", scopes=("secrets:read", "token:write"), **ids)
    assert {name: getattr(event, name) for name in ids} == ids
    assert (event.subject, event.scopes) == ("ada@example.org", ("secrets:read", "token:write"))


def test_an_id_that_is_a_credential_does_not(desk):
    session = "0b0e7c1e-5b0a-4b53-9d43-6a1f6f0c1a11"
    event = desk.redact(payload=Payload((session, "99887766")), request_id=session, rpc_id="99887766")
    assert event.request_id == event.rpc_id == "[redacted:credential]"


def test_an_unlisted_resource_is_its_scheme_and_a_keyed_hash(desk, make_desk):
    def recorded(uri, by=desk):
        return by.redact("request.finished", resource=uri).resource

    first = recorded("file:///home/ada/diary")
    assert first.startswith("file:#") and "ada" not in first
    assert first == recorded("file:///home/ada/diary") == recorded(first)
    assert first not in (recorded("file:///home/ada/notes"), recorded("file:///home/ada/diary", make_desk(b"other")))
    assert "0123456789abcdef" not in recorded("file:#0123456789abcdef01234567")
    assert recorded("no scheme").startswith("other:#")


def test_a_listed_resource_is_recorded_as_listed(desk):
    event = desk.redact("request.finished", Payload(listed_resource="users://{id}"), resource="users://ada")
    assert event.resource == desk.again(event).resource == "users://{id}"


def test_a_captured_resource_is_its_masked_uri(capturing):
    event = capturing.redact("request.finished", resource="db://ada:hunter2@host/table?row=7")
    assert event.resource == "db://[redacted:url_credentials]@host/table?row=[redacted:query]"


def test_tracestate_loses_the_members_that_hold_secrets(desk):
    context = TraceContext("1" * 32, "2" * 16, None, True, f"a=1,b={TOKEN},c=opensesame,dd=s:1;t.dm:-0")
    entry = Entry(desk.redact(), Span(context, 0, 1))
    desk.redactor.redact(entry, Payload(("opensesame",)))
    assert entry.span.context.tracestate == "a=1,dd=s:1;t.dm:-0"
    assert TOKEN in context.tracestate  # the server still gets it


def test_a_field_that_cannot_be_redacted_is_dropped_and_counted(desk):
    event = desk.redact(tool="search", client=b"bytes", resource=b"bytes", payload=Payload(arguments=object()))
    assert (event.tool, event.client, event.resource, event.arguments) == ("search", None, None, None)
    assert desk.health.errors == {"redaction": 3}


def test_prose_in_place_of_an_unknown_tools_name_is_not_recorded(desk):
    def recorded(name):
        return desk.redact(tool=name, known_tool=False).tool

    names = ["serach", "github/create_issue.v2", "météo", "Get Weather"]
    assert list(map(recorded, names)) == names
    assert recorded("Tell Ada that she has diabetes") == recorded("[redacted:prose]") == "[redacted:prose]"
    desk.redact("catalog.listed", tool="Look up the weather, by city", definition_hash="0a")
    assert recorded("Look up the weather, by city") == "Look up the weather, by city"
    assert recorded("Ada Lovelace") == desk.redact(method="Ada Lovelace").method == "[redacted:prose]"
