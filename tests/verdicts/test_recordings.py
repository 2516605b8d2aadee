"""Recorded replies of published servers, each with the cause that was induced. They are not part of the project."""

import json
import os
from pathlib import Path

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

FOLDER = os.environ.get("MCP_REPLIES_DIR")
PARTIES = {
    "invalid_input": "caller",
    "unknown_tool": "caller",
    "not_found": "caller",
    "dependency": "tool",
    "crash": "tool",
}


def label_of(event):
    if event["outcome"] == "tool_error":
        return "dependency" if event["reason"].startswith("dependency") else "crash"
    if event["reason"] == "unknown_tool":
        return "unknown_tool"
    return {"success": "ok", "declined": "not_found"}.get(event["outcome"], event["outcome"])


def labels(recording):
    """The induced cause and ours, for each case whose cause shows."""
    talk = Conversation()
    talk.exchange(m.request("tools/list"), m.result(tools=recording["tools"]))
    for case in recording["cases"]:
        request = m.request("tools/call", name=case["tool"], arguments=case["arguments"])
        talk.exchange(request, {"jsonrpc": "2.0", "id": request["id"], **case["reply"]})
        if case["visible"]:
            yield case["label"], label_of(talk.named("tool.finished", "tool.rejected")[-1])


@pytest.mark.skipif(not FOLDER, reason="set MCP_REPLIES_DIR to a folder of recordings")
def test_the_share_of_right_verdicts():
    pairs = [pair for file in sorted(Path(FOLDER).glob("*.json")) for pair in labels(json.loads(file.read_text()))]
    failures = [(induced, ours) for induced, ours in pairs if induced != "ok"]
    successes = [ours for induced, ours in pairs if induced == "ok"]
    right_verdict = sum(induced == ours for induced, ours in failures) / len(failures)
    right_party = sum(PARTIES.get(induced, induced) == PARTIES.get(ours, ours) for induced, ours in failures)
    false_alarms = sum(ours != "ok" for ours in successes)
    print(f"{len(failures)} failures: verdict {right_verdict:.1%}, party {right_party / len(failures):.1%}")
    print(f"{len(successes)} successes: {false_alarms} false alarms")
    assert right_verdict >= 0.97
    assert right_party / len(failures) >= 0.97
    assert false_alarms / len(successes) <= 0.015
