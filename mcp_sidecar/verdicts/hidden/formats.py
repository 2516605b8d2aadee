"""Reads a result that holds a document: as JSON, as a printed Python dict, or as lines of `key: value`."""

import ast
import re
import warnings
from typing import Any

from mcp_sidecar.verdicts.wording import parsed

_MAX_PRINTED = 2048
_TAG = re.compile(r"<((?!error>)[\w-]{1,60})>\n")  # some servers fence what they fetched
_BEFORE_DOCUMENT = re.compile(r"\s{0,20}(?:```(?:json)?|(?:API )?(?:[Rr]esult|[Rr]esponse):)?\s{0,20}(?=[{\[])")
_ENCODED_TWICE = re.compile(
    r'\[?\s{0,9}"(?:Error|Failed)|(?:\{\s{0,9}"content": ?)?\[\s{0,9}\{\s{0,9}"(?:type": ?"text|text)"'
)
_HEADING = re.compile(r"[^\n{]{1,100}:\s{1,4}(?=\{|```json)")
_FIRST_KEY = re.compile(r"(?:status_code|statusCode|success|ok): |(?:[Ss]tatus: [Ee]rror|error: true)\n")
_MEMBER = re.compile(r"^(\w{1,40}):[ \n](.*)", re.MULTILINE)
_SCALARS = {"true": True, "false": False, "null": None, "''": "", '""': "", "[]": "", "{}": ""}


def without_fence(text: str) -> str:
    tag = _TAG.match(text)
    return text[tag.end() :].removesuffix(f"</{tag[1]}>").strip() if tag else text


def decoded_again(text: str) -> str:
    """A tool that returns a whole result, or JSON of its own, has it encoded a second time by its SDK."""
    if not _ENCODED_TWICE.match(text):
        return text
    value = parsed(text)
    if type(value) is dict:
        value = value.get("content")
    if type(value) is list and len(value) == 1:
        value = value[0].get("text") if type(value[0]) is dict else value[0]
    return value if type(value) is str else text


def document_in(text: str) -> Any:
    """None for prose, and for what is too long."""
    if _FIRST_KEY.match(text):
        return {key: _scalar(value.strip()) for key, value in _MEMBER.findall(text)}
    before = _BEFORE_DOCUMENT.match(text)
    if before is None:
        return None
    text = text[before.end() :].rstrip("`\n")
    if text.startswith("{\n") and "\n}\n\n" in text and not text.endswith("}"):
        text = text[: text.index("\n}\n\n") + 2]  # advice follows
    return _printed(text) if text.startswith(("{'", "[{'")) else parsed(text)


def introduced_document_in(text: str) -> Any:
    """The object after a heading such as `Boards:`."""
    heading = _HEADING.match(text)
    return document_in(text[heading.end() :]) if heading else None


def _scalar(text: str) -> Any:
    return int(text) if text.isdecimal() and len(text) < 10 else _SCALARS.get(text, text)


def _printed(text: str) -> Any:
    if len(text) > _MAX_PRINTED:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # a warning about an escape would quote the text
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None
