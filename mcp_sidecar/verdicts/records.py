"""What goes into a verdict, and what comes out."""

from msgspec import Raw, Struct

from mcp_sidecar.model.event import Violation
from mcp_sidecar.protocol.schemas import Schema


class Asked(Struct, gc=False):
    """What is known of the request that was answered."""

    method: str
    tool: str | None = None
    arguments: Raw | None = None
    schema: Schema | None = None  # the tool's `inputSchema`, if it was listed
    is_unlisted: bool = False  # a complete tool list lacks the tool, and no call to it has worked
    has_asked_for_input: bool = False
    is_task: bool = False
    is_continuation: bool = False  # an earlier exchange brought these arguments, and they were accepted
    uri: str | None = None  # of `resources/read`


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
