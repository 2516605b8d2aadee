"""Tells a result that is an error, though it lacks `isError`, from one that is about errors.

A result is an error only if it opens as one, or is a JSON object with little else in it. A log, a ticket and a failed
job have a heading, a timestamp or an identity of their own.
"""

from mcp_sidecar.verdicts.echoes import Sent
from mcp_sidecar.verdicts.hidden.documents import is_error_document
from mcp_sidecar.verdicts.hidden.formats import decoded_again, document_in, introduced_document_in, without_fence
from mcp_sidecar.verdicts.hidden.sentences import is_error_sentence, is_from_a_program, opens_as_error
from mcp_sidecar.verdicts.hidden.tool_kinds import kind_of
from mcp_sidecar.verdicts.records import Asked


def is_failure(text: str, asked: Asked, *, has_more_blocks: bool) -> bool:
    text = without_fence(text)
    if not kind_of(asked.tool).returns_content:
        text = decoded_again(text)
    document = document_in(text)
    if document is not None:
        is_a_file = text.endswith("\n") and kind_of(asked.tool).returns_content
        return not is_a_file and is_error_document(document, asked) and not Sent(asked).has_text(text.strip())
    # A remark in front of further content is a warning, unless it calls itself an error.
    if (not has_more_blocks or opens_as_error(text) or is_from_a_program(text)) and is_error_sentence(text, asked):
        return True
    document = introduced_document_in(text)
    if document is None or kind_of(asked.tool).returns_content:
        return False
    return is_error_document(document, asked, is_introduced=True)
