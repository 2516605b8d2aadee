"""One call and its reply, through the tracker."""

import json

from tests.support import messages as m
from tests.support.conversation import Conversation

SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["query"],
}


def text_result(text, **members):
    text = text if isinstance(text, str) else json.dumps(text)
    return m.result(content=[{"type": "text", "text": text}], **members)


def listed(tool="orders", schema=SCHEMA, **settings):
    """A conversation in which the server has listed this one tool."""
    talk = Conversation(**settings)
    talk.exchange(m.stateless("tools/list"), m.result(tools=[{"name": tool, "inputSchema": schema}]))
    return talk


def answered(talk, reply, arguments=None, tool="orders"):
    """The terminal event of a call that gets this reply."""
    arguments = {"query": "q7"} if arguments is None else arguments
    talk.exchange(m.stateless("tools/call", name=tool, arguments=arguments), reply)
    return talk.named("tool.finished", "tool.rejected")[-1]


def failure(text, arguments=None, **settings):
    return answered(listed(**settings), text_result(text, isError=True), arguments)


def unflagged(text, arguments=None, tool="orders", **settings):
    return answered(listed(tool, **settings), text_result(text), arguments, tool)
