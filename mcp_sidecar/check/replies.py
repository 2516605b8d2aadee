"""What came back. A server may send any JSON anywhere, so each accessor gives an empty value for the wrong type."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from mcp_sidecar.protocol import error_codes, lenient_json
from mcp_sidecar.protocol.views import Error

MAX_MESSAGE_BYTES = 32 * 2**20

Json = dict[str, Any]
Listener = Callable[[Json], Awaitable[None]]


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def parse_object(data: bytes) -> Json:
    try:
        return mapping(lenient_json.decode(data))
    except (ValueError, RecursionError):
        return {}


@dataclass
class Reply:
    message: Json = field(default_factory=dict)
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)  # by lower-case name
    body: str = ""  # what came in place of a JSON-RPC message
    lost: str | None = None  # why nothing came
    meanwhile: list[Json] = field(default_factory=list)  # the server's own requests and notifications

    @property
    def result(self) -> Json:
        return mapping(self.message.get("result"))

    @property
    def error(self) -> Json:
        return mapping(self.message.get("error"))

    @property
    def error_data(self) -> Json:
        return mapping(self.error.get("data"))

    @property
    def code(self) -> int | None:
        return error_codes.code_of(Error(self.error.get("code")))

    @property
    def meant_code(self) -> int | None:
        """The code, read kindly: the release candidate's stands for the one that replaced it."""
        data = msgspec.Raw(json.dumps(self.error_data).encode())
        return error_codes.final_code(Error(self.code, self.error.get("message"), data))

    @property
    def ok(self) -> bool:
        return isinstance(self.message.get("result"), dict) and not self.refused

    @property
    def refused(self) -> bool:
        return bool(self.error) or self.result.get("isError") is True or (self.status or 0) >= 400

    @property
    def error_text(self) -> str:
        blocks = map(mapping, sequence(self.result.get("content")))
        text = self.error.get("message") or next((block["text"] for block in blocks if "text" in block), self.body)
        return str(text) if self.refused else self.body

    @property
    def task(self) -> Json:
        """The task that a call was answered with, in either era."""
        return self.result if self.result.get("resultType") == "task" else mapping(self.result.get("task"))

    @property
    def wants_input(self) -> bool:
        return self.result.get("resultType") == "input_required"

    @property
    def asked(self) -> list[str]:
        """The methods that the server asked of the client, in either era."""
        embedded = mapping(self.result.get("inputRequests")).values()
        own = [message for message in self.meanwhile if "id" in message and message["method"] != "ping"]
        return [str(mapping(request).get("method")) for request in (*embedded, *own)]

    def is_error(self, code: int, status: int) -> bool:
        return self.code == code and self.status in (None, status)

    def __str__(self) -> str:
        """For evidence: the kind of answer and the words of an error, never a successful result's values."""
        if self.lost:
            return self.lost
        if self.error:
            kind = f"error {self.error.get('code')}"
        elif "result" in self.message:
            kind = "isError" if self.refused else "a task" if self.task else "a result"
            kind = "input_required" if self.wants_input else kind
        else:
            kind = "no JSON-RPC answer"
        words = f": {self.error_text.strip()}" if self.error_text.strip() else ""
        return f"HTTP {self.status}, {kind}{words}" if self.status else kind + words
