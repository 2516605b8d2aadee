"""Tells a name from a sentence. A model may put its user's words where the name of a tool or an argument belongs."""

import re

_LONGEST_ARGUMENT_NAME = 64
_MOST_WORDS = 8
_MOST_NON_ASCII = 12  # some scripts write a sentence without spaces
_ARGUMENT_NAME = re.compile(r"[\w$@.:\[\]-]+")
_TOOL_NAME = re.compile(r"[\w$@.:/\[\]-]{0,128}")
_SHORT_TITLE = re.compile(r"[\w\[\]:-]{1,24}(?: [\w\[\]:-]{1,24}){1,2}")
_WORD = re.compile(r"[^\W_]+")


def is_argument_name(text: str) -> bool:
    return len(text) <= _LONGEST_ARGUMENT_NAME and _ARGUMENT_NAME.fullmatch(text) is not None and _is_brief(text)


def is_tool_name(text: str, may_be_title: bool) -> bool:
    """Some servers give their tools names such as `Get Weather`, against the protocol's advice."""
    if _TOOL_NAME.fullmatch(text):
        return _is_brief(text, most_words=2 * _MOST_WORDS)
    return may_be_title and _SHORT_TITLE.fullmatch(text) is not None and _is_brief(text)


def _is_brief(text: str, most_words: int = _MOST_WORDS) -> bool:
    non_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return non_ascii <= _MOST_NON_ASCII and len(_WORD.findall(text)) <= most_words
