"""Every example that the specification ships is understood."""

import json
import os
from pathlib import Path

import pytest

from tests.support import messages as m
from tests.support.conversation import Conversation

FOLDER = os.environ.get("MCP_SCHEMA_DIR")
EXAMPLES = sorted(Path(FOLDER).glob("*/examples/*/*.json")) if FOLDER else []
pytestmark = pytest.mark.skipif(not FOLDER, reason="MCP_SCHEMA_DIR does not name the official schemas")

METHOD_OF = {
    "CallTool": "tools/call",
    "Complete": "completion/complete",
    "Discover": "server/discover",
    "GetPrompt": "prompts/get",
    "ListPrompts": "prompts/list",
    "ListResources": "resources/list",
    "ListResourceTemplates": "resources/templates/list",
    "ListTools": "tools/list",
    "Paginated": "tools/list",
    "ReadResource": "resources/read",
    "SubscriptionsListen": "subscriptions/listen",
}
REASON_OF_ERROR = {
    "header-mismatch": "header_mismatch",
    "unexpected-error": "internal_error",
    "invalid-cursor": "invalid_arguments",
    "invalid-tool-arguments": "invalid_arguments",
    "unknown-prompt": "not_found",
    "unknown-tool": "unknown_tool",
    "prompts-not-supported": "unknown_method",
    "missing-elicitation-capability": "missing_capability",
    "invalid-json": "invalid_request",
    "unsupported-version": "unsupported_version",
}
BLOCKS = ("AudioContent", "EmbeddedResource", "ImageContent", "ResourceLink", "TextContent")
INPUT_REQUESTS = ("CreateMessageRequest", "ElicitRequest", "ListRootsRequest")


def test_the_examples_are_there():
    assert len(EXAMPLES) > 100


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_example(path):
    kind, example, talk = path.parent.name, json.loads(path.read_text()), Conversation()
    stem = kind.removesuffix("Response").removesuffix("Params").removesuffix("Request").removesuffix("Result")

    if kind.endswith("Error"):
        talk.exchange(m.call(), example if "error" in example else {"jsonrpc": "2.0", "id": 1, "error": example})
        assert talk.ending["reason"] == REASON_OF_ERROR[path.stem]
        assert talk.findings == []
    elif stem in METHOD_OF and "Request" in kind:
        message = example if "method" in example else m.request(METHOD_OF[stem], **example)
        talk.exchange(message, m.result(message["id"]))
        last, params = talk.events[-1], message["params"]
        assert (last["method"], last["rpc_id"], last["outcome"]) == (METHOD_OF[stem], str(message["id"]), "success")
        assert (last["protocol_version"], last["client"]) == ("2026-07-28", "ExampleClient")
        named = params.get("ref", params)
        assert (last.get("tool") or last.get("prompt") or last.get("resource")) == named.get("name", named.get("uri"))
    elif stem in METHOD_OF:
        message = example if "result" in example else m.result(**example)
        talk.exchange(m.stateless(METHOD_OF[stem], message["id"], name="t"), message)
        (ended,) = talk.named("tool.finished", "tool.rejected", "request.finished", "server.discover")
        assert (ended["outcome"] == "success") != message["result"].get("isError", False)
        assert (ended["outcome"] == "invalid_input") == (path.stem == "invalid-tool-input-error")
        assert ended.get("content_types", []) == [block["type"] for block in message["result"].get("content", [])]
        assert ended.get("supported_versions") == message["result"].get("supportedVersions")
        assert [e["tool"] for e in talk.named("catalog.listed")] == [
            t["name"] for t in message["result"].get("tools", [])
        ]
    elif kind in ("InputRequiredResult", "InputRequests", *INPUT_REQUESTS):
        asked = (
            example.get("inputRequests", {})
            if "Result" in kind
            else example
            if "method" not in example
            else {"k": example}
        )
        talk.exchange(m.call(), m.result(resultType="input_required", inputRequests=asked, requestState="s"))
        talk.exchange(m.call(id=2, requestState="s"), m.text_result(id=2))
        assert talk.ending["rounds"] == bool(asked)
        methods = [method for event in talk.named("tool.input_required") for method in event["input_methods"]]
        assert methods == sorted(request["method"] for request in asked.values())
    elif kind in ("InputResponses", "ElicitResult", "CreateMessageResult", "ListRootsResult"):
        given = example if kind == "InputResponses" else {"k": example}
        talk.exchange(m.call(), m.input_required(state=None, keys=given))
        talk.exchange(m.call(id=2, inputResponses=given), m.text_result(id=2))
        assert talk.story == ["tool.started", "tool.input_required", "tool.resumed", "tool.finished"]
    elif kind == "Tool":
        talk.exchange(m.stateless("tools/list"), m.result(tools=[example]))
        assert talk.named("catalog.listed")[0]["tool"] == example["name"]
    elif kind in BLOCKS:
        talk.exchange(m.call(), m.result(content=[example]))
        assert talk.ending["content_types"] == [example["type"]]
    elif kind.endswith("Capabilities"):
        talk.exchange(
            m.initialize(capabilities=example), m.result(0, protocolVersion="2025-11-25", capabilities=example)
        )
        for names in (talk.events[0]["capabilities"], talk.events[0]["server_capabilities"]):
            assert {name.partition(".")[0] for name in names} == set(example)
    elif kind.endswith("Notification"):
        talk.exchange(example, status=202)
        assert (talk.events[0]["method"], talk.events[0].get("rpc_id")) == (example["method"], None)
    else:  # parts that we pass on unread: in any of these places they must disturb nothing
        stream = talk.send(m.call(arguments=example))
        talk.reply(stream, m.notification("notifications/progress", **example))
        talk.reply(stream, m.text_result(structuredContent=example))
        assert talk.verdict == ("tool.finished", "success", "ok")
