"""Writes changed data back into a document by splices, so that every other byte stays as its author left it."""

import json
import re
from typing import Any

from mcp_sidecar.inject.resources import dig
from mcp_sidecar.inject.yaml_tree import Entry, Node

# Kubernetes reads YAML 1.1, in which these are not strings.
_NOT_PLAIN = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_LINE_END = re.compile(r"\r?\n|\Z")


def rewrite(text: str, root: Node, wanted: Any) -> str:
    editor = _Editor(text)
    editor.update(Entry(None, root), wanted, in_flow=False)
    pieces, position = [], 0
    # The sort is stable, so of two insertions at one place the inner one comes first.
    for start, end, new in sorted(editor.splices, key=lambda splice: splice[:2]):
        pieces += [text[position:start], new]
        position = end
    return "".join(pieces) + text[position:]


def new_document(data: Any, newline: str) -> str:
    return "".join(line + newline for line in ["---", *_Editor("").lines(data)])


def _json(value: Any, indent: int | None = None) -> str:
    # YAML does not join the surrogate pairs that ASCII escapes would need.
    return json.dumps(value, indent=indent, ensure_ascii=False)


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w./-]*", value) and value.lower() not in _NOT_PLAIN:
        return value
    if isinstance(value, str) and '"' in value and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return _json(value)


def _is_block(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and bool(value)


class _Editor:
    def __init__(self, text: str) -> None:
        self.splices: list[tuple[int, int, str]] = []
        self._text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._is_json = bool(re.match(r'[-\s\ufeff]*\{\s*"', text))
        self._dash_indent = "" if re.search(r"^( *)\w+:[ \r]*\n\1- ", text, re.MULTILINE) else "  "

    def update(self, entry: Entry, wanted: Any, in_flow: bool) -> None:
        node = entry.node
        if node.value == wanted:
            return
        if not (node.entries and wanted and type(wanted) is type(node.value)):
            self._replace(entry, wanted, in_flow)
            return
        kept, added = _pair_keys(node, wanted) if isinstance(wanted, dict) else _pair_items(node, wanted)
        if not kept:
            self._replace(entry, wanted, in_flow)
            return
        for index, child in enumerate(node.entries):
            if index in kept:
                self.update(child, kept[index], node.flow)
            else:
                self._remove(node, index, leading=index < min(kept))
        if added:
            self._append(node, added)

    def _replace(self, entry: Entry, wanted: Any, in_flow: bool) -> None:
        node = entry.node
        if entry.key and not in_flow and _is_block(wanted):
            line_end = self._line_break(node.end).start()
            self.splices.append((entry.key.end, node.end, ":"))
            self.splices.append((line_end, line_end, self._indented(self._below(wanted), self._column(entry.start))))
            return
        quote = self._text[node.start : node.start + 1]
        new = _json(wanted) if self._is_json else _inline(wanted)
        if quote in ("'", '"') and new in (wanted, f'"{wanted}"') and isinstance(wanted, str) and quote not in wanted:
            new = quote + wanted + quote
        if entry.key and (node.start == node.end or (node.entries and not node.flow)):
            self.splices.append((entry.key.end, node.end, f": {new}"))
        else:
            self.splices.append((node.start, node.end, new))

    def _remove(self, parent: Node, index: int, leading: bool) -> None:
        entry = parent.entries[index]
        start = self._opening(parent, entry)
        line_start = start - self._column(start)
        line_end = self._line_break(entry.node.end)
        first = self._opening(parent, parent.entries[0])
        if leading and (parent.flow or self._text[first - self._column(first) : first].strip()):
            # The next entry moves up behind the bracket or the dash.
            self.splices.append((start, self._opening(parent, parent.entries[index + 1]), ""))
        elif leading:
            self.splices.append((line_start, line_end.end(), ""))
        elif parent.flow:
            self.splices.append((parent.entries[index - 1].node.end, entry.node.end, ""))
        else:
            # With the line break before it, since the last line of a file may have none after it.
            previous_end = line_start - (2 if self._text.endswith("\r\n", 0, line_start) else 1)
            self.splices.append((previous_end, line_end.start(), ""))

    def _append(self, parent: Node, added: Any) -> None:
        end = parent.entries[-1].node.end
        column = self._column(self._opening(parent, parent.entries[0]))
        if not parent.flow:
            end = self._line_break(end).start()
            new = self._indented(self.lines(added), column)
        elif "\n" in self._text[parent.start : parent.entries[0].start]:
            new = "," + self._indented([line[2:] for line in _json(added, indent=2).split("\n")[1:-1]], column)
        else:
            new = ", " + _json(added)[1:-1]
        self.splices.append((end, end, new))

    def lines(self, collection: Any) -> list[str]:
        lines = []
        if isinstance(collection, dict):
            for key, value in collection.items():
                block = _is_block(value)
                lines += [f"{_inline(key)}:", *self._below(value)] if block else [f"{_inline(key)}: {_inline(value)}"]
        else:
            for item in collection:
                first, *rest = self.lines(item) if _is_block(item) else [_inline(item)]
                lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines

    def _below(self, value: Any) -> list[str]:
        indent = self._dash_indent if isinstance(value, list) else "  "
        return [indent + line for line in self.lines(value)]

    def _indented(self, lines: list[str], column: int) -> str:
        return "".join(self._newline + " " * column + line for line in lines)

    def _opening(self, parent: Node, entry: Entry) -> int:
        """Where an entry begins: at its key or its dash."""
        return entry.start if entry.key or parent.flow else self._text.rfind("-", 0, entry.start)

    def _column(self, position: int) -> int:
        line_start = self._text.rfind("\n", 0, position) + 1
        return len(self._text[line_start:position].lstrip("\ufeff"))

    def _line_break(self, position: int) -> re.Match[str]:
        return next(_LINE_END.finditer(self._text, position))


def _pair_keys(node: Node, wanted: dict[Any, Any]) -> tuple[dict[int, Any], Any]:
    """The new value of each entry that stays, by its index; and what is added after them."""
    last = {entry.key.value: index for index, entry in enumerate(node.entries) if entry.key}
    kept = {
        index: wanted[key] if key in wanted and last[key] == index else entry.node.value
        for index, entry in enumerate(node.entries)
        if entry.key and ((key := entry.key.value) in wanted or key == "<<")
    }
    # A value that came by a merge is changed by overriding it.
    added = {k: v for k, v in wanted.items() if k not in last and (k not in node.value or node.value[k] != v)}
    return kept, added


def _pair_items(node: Node, wanted: list[Any]) -> tuple[dict[int, Any], Any]:
    surplus = len(node.value) - len(wanted)
    kept: dict[int, Any] = {}
    for index, item in enumerate(node.value):
        if surplus > 0 and (len(kept) == len(wanted) or _identity(item) != _identity(wanted[len(kept)])):
            surplus -= 1
        else:
            kept[index] = wanted[len(kept)]
    return kept, wanted[len(kept) :]


def _identity(item: Any) -> Any:
    """What tells an item from the others in its list, even after it was changed."""
    if isinstance(item, dict) and "kind" in item:
        return item["kind"], dig(item, "metadata", "namespace"), dig(item, "metadata", "name")
    return item
