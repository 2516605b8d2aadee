"""One YAML document as plain data, and as a tree that knows where each value stands in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

MAX_ALIASED_VALUES = 100_000
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass
class Node:
    start: int
    end: int  # of the content: trailing comments and blank lines are outside
    value: Any = None
    flow: bool = False
    entries: list["Entry"] = field(default_factory=list)


@dataclass
class Entry:
    key: Node | None  # a sequence's entries have none
    node: Node

    @property
    def start(self) -> int:
        return (self.key or self.node).start


class UnreadableError(ValueError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def parse(text: str) -> Node | None:
    """The document's root, or None if it holds only comments."""
    builder = _Builder(text, YAML(typ="safe", pure=True).parse(text))
    roots = [builder.node(event) for event in builder.events if isinstance(event, events.NodeEvent)]
    if len(roots) > 1:
        raise UnreadableError("a document begins without `---`", text.count("\n", 0, roots[1].start))
    return roots[0] if roots else None


class _Builder:
    def __init__(self, text: str, stream: Iterator[Any]) -> None:
        self.events = stream
        self._text = text
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def node(self, event: Any) -> Node:
        node = Node(event.start_mark.index, event.end_mark.index)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableError(f"the alias *{event.anchor} has no anchor before it", event.start_mark.line)
            node.value = self._copy(self._anchors[event.anchor], event.start_mark.line)
            return node
        if isinstance(event, events.ScalarEvent):
            node.value = event.value if event.style or event.tag else _plain(event.value)
            if event.style == '"':  # JSON escapes an emoji as two halves, which the parser leaves apart
                node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            node.end = node.start + len(self._text[node.start : node.end].rstrip())
        else:
            self._collection(node, event)
        if event.anchor:
            self._anchors[event.anchor] = node.value
        return node

    def _collection(self, node: Node, opening: Any) -> None:
        mapping = isinstance(opening, events.MappingStartEvent)
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            first = self.node(event)
            if mapping and isinstance(first.value, dict | list):
                raise UnreadableError("a key is not plain text", event.start_mark.line)
            entry = Entry(first, self.node(next(self.events))) if mapping else Entry(None, first)
            if entry.key and entry.node.start == entry.node.end:
                # The parser places an absent value at the next token, which may be lines away.
                entry.node.start = entry.node.end = self._text.find(":", entry.key.end) + 1
            node.entries.append(entry)
        node.flow = bool(opening.flow_style)
        node.end = event.end_mark.index if node.flow else node.entries[-1].node.end
        node.value = _mapping(node.entries) if mapping else [entry.node.value for entry in node.entries]

    def _copy(self, value: Any, line: int) -> Any:
        """Each use of an anchor gets its own copy, so that a change to one is not a change to all."""
        self._aliased += 1
        if self._aliased > MAX_ALIASED_VALUES:
            raise UnreadableError(f"aliases expand to more than {MAX_ALIASED_VALUES:,} values", line)
        if isinstance(value, dict):
            return {key: self._copy(item, line) for key, item in value.items()}
        return [self._copy(item, line) for item in value] if isinstance(value, list) else value


def _plain(text: str) -> Any:
    return int(text) if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) else _WORDS.get(text.lower(), text)


def _mapping(entries: list[Entry]) -> dict[Any, Any]:
    own = {entry.key.value: entry.node.value for entry in entries if entry.key}
    merged = own.pop("<<", [])
    for source in merged if isinstance(merged, list) else [merged]:
        if isinstance(source, dict):
            own = source | own
    return own
