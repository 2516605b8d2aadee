"""What goes into a verdict, and what comes out."""

from msgspec import Raw, Struct

from mcp_sidecar.model.event import Violation
from mcp_sidecar.protocol.schemas import Schema


class Asked:
    """What is known of the request that was answered."""

    def __init__(
        self,
        method: str,
        tool: str | None = None,
        arguments: Raw | None = None,
        schema: Schema | None = None,
        is_unlisted: bool = False,
        has_asked_for_input: bool = False,
        is_task: bool = False,
        is_continuation: bool = False,
        uri: str | None = None,
    ) -> None:
        self.method = method
        self.tool = tool
        self.arguments = arguments
        self.schema = schema  # the tool's `inputSchema`, if it was listed
        self.is_unlisted = is_unlisted  # a complete tool list lacks the tool, and no call to it has worked
        self.has_asked_for_input = has_asked_for_input
        self.is_task = is_task
        self.is_continuation = is_continuation  # an earlier exchange brought these arguments, and they were accepted
        self.uri = uri  # of `resources/read`


class HttpReply(Struct, gc=False):
    status: int | None
    challenge: str | None = None  # WWW-Authenticate
    has_session: bool = False


class Judgement(Struct, gc=False):
    """The verdict on one reply. `reason` is a key of `outcomes.VERDICTS`."""

    reason: str
    evidence: str | None = None
    error_text: str | None = None  # not redacted
    error_ref: str | None = None
    error_summary: str | None = None
    violations: tuple[Violation, ...] | None = None
    required_scopes: tuple[str, ...] | None = None
    is_hidden: bool = False  # a failure that the server sent without `isError`


class Preview(Struct, frozen=True, gc=False):
    """The reason that a rule would give to a recorded failure."""

    reason: str
    is_certain: bool  # false where a pattern was tried on the summary, since the text was not captured
