"""The members of JSON-RPC messages that we read. msgspec needs these annotations, so this module is never compiled.

Fields are `Any` or `Raw`, so that a member of the wrong type hides nothing else. An absent `Raw` is empty, so false.
"""

from typing import Any

from msgspec import Raw, Struct, field

ABSENT = Raw()
_MCP = "io.modelcontextprotocol/"


class Message(Struct, gc=False):
    id: Raw = ABSENT
    method: Any = None
    params: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT
    jsonrpc: Raw = ABSENT


class ShortenedMessage(Message, gc=False):
    """A reply whose tool output was too large to be read whole."""

    omitted_bytes: int = 0


class Meta(Struct, gc=False):
    traceparent: Raw = ABSENT
    tracestate: Any = None
    baggage: Any = None
    progress_token: Raw = field(default=ABSENT, name="progressToken")
    version: Any = field(default=None, name=_MCP + "protocolVersion")
    client_info: Raw = field(default=ABSENT, name=_MCP + "clientInfo")
    capabilities: Raw = field(default=ABSENT, name=_MCP + "clientCapabilities")
    server_info: Raw = field(default=ABSENT, name=_MCP + "serverInfo")
    log_level: Any = field(default=None, name=_MCP + "logLevel")
    related_task: Any = field(default=None, name=_MCP + "related-task")
    subscription_id: Raw = field(default=ABSENT, name=_MCP + "subscriptionId")
    # Where clients put the id of their conversation.
    codex_turn: Any = field(default=None, name="x-codex-turn-metadata")
    codex_thread: Any = field(default=None, name="threadId")
    vscode_conversation: Any = field(default=None, name="vscode.conversationId")
    chatgpt_session: Any = field(default=None, name="openai/session")
    opencode_session: Any = field(default=None, name="ai.opencode/sessionID")
    older_opencode_session: Any = field(default=None, name="sessionID")
    goose_session: Any = field(default=None, name="agent-session-id")
    antigravity_conversation: Any = field(default=None, name="antigravity.google/conversation_id")


class Params(Struct, gc=False, rename="camel"):
    meta: Raw = field(default=ABSENT, name="_meta")
    name: Any = None
    arguments: Raw = ABSENT
    uri: Any = None
    task_id: Any = None
    task: Raw = ABSENT
    request_state: Any = None
    input_responses: Raw = ABSENT
    request_id: Raw = ABSENT
    progress_token: Raw = ABSENT
    cursor: Any = None
    ref: Any = None
    include_context: Any = None
    protocol_version: Any = None
    client_info: Raw = ABSENT
    capabilities: Raw = ABSENT


class Result(Struct, gc=False, rename="camel"):
    meta: Raw = field(default=ABSENT, name="_meta")
    result_type: Any = None
    content: Raw = ABSENT
    structured_content: Raw = ABSENT
    is_error: Any = None
    input_requests: Raw = ABSENT
    request_state: Any = None
    task: Raw = ABSENT


class Listing(Struct, gc=False, rename="camel"):
    tools: Raw = ABSENT
    resources: Raw = ABSENT
    resource_templates: Raw = ABSENT
    next_cursor: Any = None


class Greeting(Struct, gc=False, rename="camel"):
    """The result of `initialize` or `server/discover`."""

    protocol_version: Any = None
    supported_versions: Any = None
    capabilities: Raw = ABSENT
    server_info: Raw = ABSENT


class Task(Struct, gc=False, rename="camel"):
    task_id: Any = None
    status: Any = None
    status_message: Any = None
    last_updated_at: Any = None
    ttl_ms: Any = None
    ttl: Any = None  # its name in 2025-11-25
    input_requests: Raw = ABSENT
    result: Raw = ABSENT
    error: Raw = ABSENT


class Error(Struct, gc=False):
    code: Any = None
    message: Any = None
    data: Raw = ABSENT


class Block(Struct, gc=False):
    type: Any = None
    text: Raw = ABSENT


NO_META = Meta()
NO_PARAMS = Params()
