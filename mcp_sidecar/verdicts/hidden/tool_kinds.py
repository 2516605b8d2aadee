"""What a tool's name says of its results. The same words can be one tool's failure and another's answer."""

import re
from functools import lru_cache

from mcp_sidecar.verdicts.wording import plain

_MAX_NAME = 200
_STEM = 4
_RETURNS_CONTENT = re.compile(
    r"\b(?:convert|extract|ocr|scrape|transcri\w{1,6}|translate|decode|decrypt|summari[sz]e|chat|ask|recall|grep)\b"
    r"|\b(?:read|get|view|open|export|fetch|show)\b.*\b(?:files?|contents?|notes?|text|document|doc|blob|object"
    r"|memory|secret)\b"
    r"|^fetch(?: (?:txt|text|markdown|html|url|page))?$|\bread$"
)
_RETURNS_OUTPUT = re.compile(
    r"\b(?:logs?|cat|tail|head|output|console|clipboard|evaluate|echo|shell|bash|terminal|ssh)\b"
    r"|\b(?:run|exec|execute) (?:command|cmd|script|process|code)\b"
)
_RETURNS_VALUE = re.compile(r"(?:^| )(?:h?get(?: (?:value|key|string|data))?|hgetall|[lr]pop)$")
_SEARCHES = re.compile(r"\b(?:search|find|grep)\b")
_CHECKS = re.compile(r"\b(?:exists?|check|validate|verify|lint|test|has|is|can|health|ping|diagnos\w{1,5})\b")
_REPORTS_ON_WORK = re.compile(
    r"\b(?:status|state|progress|poll|wait|last|latest)\b"
    r"|\b(?:get|describe|show|read|inspect)\b.*\b(?:jobs?|tasks?|runs?|builds?|executions?|results?|errors?|events?)\b"
)
_CHANGES = re.compile(r"\b(?:create|add|edit|update|write|replace|delete|remove|move|copy|insert|save|send|set)\b")
_SHUTS = re.compile(
    r"\b(?:close|disconnect|block|ban|disable|lock|revoke|restrict|deny|reject|terminate|kill|logout)\b"
)
_RETURNS_ERRORS = re.compile(r"\b(?:error|exception|stack ?trace|traceback|event|occurrence|cell)\b")
_LISTS_ERRORS = re.compile(r"\b(?:errors|lint|diagnostics|problems|compile|validate)\b")


class ToolKind:
    def __init__(self, name: str) -> None:
        words = plain(name)
        self.returns_output = bool(_RETURNS_OUTPUT.search(words))  # of a program, which is often an error
        self.returns_content = self.returns_output or bool(_RETURNS_CONTENT.search(words))
        self.returns_value = bool(_RETURNS_VALUE.search(words))
        self.shuts = bool(_SHUTS.search(words))  # so `Connection closed` is its success
        self.returns_errors = bool(_RETURNS_ERRORS.search(words))
        self.lists_errors = bool(_LISTS_ERRORS.search(words))
        self.changes = bool(_CHANGES.search(words))
        self.searches = bool(_SEARCHES.search(words))
        self.checks = bool(_CHECKS.search(words))
        self.reports_on_work = bool(_REPORTS_ON_WORK.search(words))
        self._stems = _stems(words)

    def is_named_by(self, text: str) -> bool:
        return not self._stems.isdisjoint(_stems(plain(text)))


def _stems(words: str) -> set[str]:
    """The starts of the words, so that `creation` agrees with `create`."""
    return {word[:_STEM] for word in words.split() if len(word) >= _STEM}


def kind_of(tool: str | None) -> ToolKind:
    return _kind_named((tool or "")[:_MAX_NAME])


@lru_cache(maxsize=256)
def _kind_named(name: str) -> ToolKind:
    return ToolKind(name)
