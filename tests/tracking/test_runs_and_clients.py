"""Which run a call belongs to, and which client made it, from what clients really send."""

import pytest

from tests.support import messages as m
from tests.support.rig import Rig
from tests.support.sidecar import run_cli

UUID = "019a4f2e-1c3d-7b8a-9e0f-1a2b3c4d5e6f"
OPENCODE = "ses_3b6c1f0a4ffeK2xQ9mLw7RtZpB"
CHATGPT = "v1/3fQk9ZtX2mWbL7cVnR4yHd8sPaE6uGj1oKi5TqB0xNzMw"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    flags = ("--run-header=X-Job", "--run-meta=acme.io/job.id", "--client-header=X-Agent", "--client-meta=agent")
    release = "--release=9fceb02d0ae598e95dc970b74767f19372d61af8"
    with Rig(*flags, release, data_dir=tmp_path_factory.mktemp("data")) as rig:
        yield rig


@pytest.fixture
def rig(running):
    running.reset()
    return running


@pytest.mark.parametrize(
    ("meta", "headers", "run_id"),
    [
        ({"x-codex-turn-metadata": {"session_id": UUID, "thread_id": "a-sub-agent"}}, {}, UUID),
        ({"x-codex-turn-metadata": {"thread_id": UUID}}, {}, UUID),
        ({"threadId": UUID}, {}, UUID),
        ({"vscode.conversationId": UUID}, {}, UUID),
        ({"sessionID": OPENCODE}, {}, OPENCODE),
        ({"ai.opencode/sessionID": OPENCODE}, {}, OPENCODE),
        ({"openai/session": CHATGPT}, {}, CHATGPT),
        ({"agent-session-id": "20270104_3"}, {}, "20270104_3"),
        ({}, {"X-OpenHands-Conversation-ID": UUID}, UUID),
        ({"sessionID": "passed-over"}, {"X-Job": "nightly"}, "nightly"),
        ({"sessionID": "passed-over", "acme.io/job": {"id": 42}}, {}, "42"),
        ({"sessionID": {"not": "text"}, "x-codex-turn-metadata": 7}, {}, None),
    ],
)
def test_a_conversation_is_one_run_but_not_one_trace(rig, meta, headers, run_id):
    for _ in range(2):
        rig.post(m.call(meta=meta), headers)
    first, second = rig.settled("tool.finished")
    assert first.get("run_id") == second.get("run_id") == run_id
    assert first["trace_id"] != second["trace_id"]


def test_the_conversations_id_finds_its_calls(tmp_path):
    with Rig(data_dir=tmp_path) as rig:
        for name in ("first_tool", "second_tool"):
            rig.post(m.call(name, meta={"sessionID": OPENCODE}))
    shown = run_cli("trace", OPENCODE, "--data-dir", tmp_path).stdout
    assert "first_tool" in shown and "second_tool" in shown


@pytest.mark.parametrize(
    ("message", "headers", "client"),
    [
        (m.old_call(), {"User-Agent": "claude-code/2.1.7 (cli)"}, ("claude-code", "2.1.7")),
        (m.old_call(), {"User-Agent": "Visual Studio Code/1.106"}, ("Visual Studio Code", "1.106")),
        (m.old_call(), {"User-Agent": "Claude-User"}, ("Claude-User", None)),
        (m.call(), {"User-Agent": "node"}, ("test-client", "1.0")),
        (m.call(), {"X-Agent": "triage-bot"}, ("triage-bot", None)),
        (m.call(meta={"agent": "triage-bot"}), {}, ("triage-bot", None)),
    ],
)
def test_who_names_the_client(rig, message, headers, client):
    rig.post(message, headers)
    assert (rig.ending()["client"], rig.ending().get("client_version")) == client


def test_a_commit_id_survives_redaction_as_the_release(rig):
    rig.post(m.call())
    assert rig.ending()["release"] == "9fceb02d0ae598e95dc970b74767f19372d61af8"
