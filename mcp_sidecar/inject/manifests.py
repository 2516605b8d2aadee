"""A file of manifests: its resources as data that may be changed, and its text with those changes."""

import copy
import re
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.error import YAMLError

from mcp_sidecar.inject import yaml_edit, yaml_tree
from mcp_sidecar.inject.resources import Data, Resource
from mcp_sidecar.model.errors import UsageError

_DOCUMENT_START = re.compile(r"^(?=---(?:\s|\Z))", re.MULTILINE)
# These are most of the bytes in a large bundle, and nothing in them matters here.
_NOT_READ = re.compile(r"^kind: *(CustomResourceDefinition|ConfigMap|Secret)\s*$", re.MULTILINE)
_REMEDIES = {
    r"\{\{": "if it is a template, render it first",
    r"```": "remove the Markdown fence around it",
    r"\xa0": "replace its no-break spaces with plain ones",
    r"\r(?!\n)": "its line ends are mixed, so save it with LF",
    r"\n *\t": "indent with spaces, not tabs",
}


@dataclass
class _Document:
    text: str
    line: int
    root: yaml_tree.Node | None
    data: Any
    resources: list[Resource]


class ManifestFile:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        try:
            self.original = content.decode()
        except UnicodeDecodeError:
            raise UsageError(f"{name} is not UTF-8 text: save it as UTF-8") from None
        # YAML takes a lone CR for a line end, and the editor looks only for LF.
        self._line_end = "\r" if "\r" in self.original and "\n" not in self.original else "\n"
        self._documents = []
        line = 1
        for text in _DOCUMENT_START.split(self.original.replace(self._line_end, "\n")):
            root = None if _NOT_READ.search(text) else self._parse(text, line)
            data = copy.deepcopy(root.value) if root else None
            resources = [Resource(each, f"{name}, line {line}") for each in _objects(data)]
            self._documents.append(_Document(text, line, root, data, resources))
            line += text.count("\n")

    def resources(self) -> list[Resource]:
        return [resource for document in self._documents for resource in document.resources]

    def text(self) -> str:
        texts = [text for document in self._documents for text in self._texts(document)]
        joined = "".join(texts)
        # A file without a last line break keeps that, whichever document is now its last, so that --undo restores it.
        if not self.original.endswith(self._line_end):
            joined = re.sub(r"\r?\n\Z", "", joined)
        return joined.replace("\n", self._line_end)

    def _texts(self, document: _Document) -> list[str]:
        """The document unless it is deleted, and any that are added after it."""
        if _is_list(document.data):
            by_identity = {id(resource.data): resource for resource in document.resources}
            return [self._render(document, _with_current_items(document.data, by_identity))]
        if any(resource.is_deleted for resource in document.resources):
            return []
        text = self._render(document, document.data)
        added = [data for resource in document.resources for data in resource.added_after]
        if not added:
            return [text]
        if self.original.lstrip("\ufeff \t\r\n").startswith("{"):
            raise UsageError(
                f"{self.name} is one JSON object, so a {added[0]['kind']} cannot be added to it: "
                "make it a List, or save it as YAML"
            )
        newline = "\r\n" if "\r\n" in text else "\n"
        if not text.endswith("\n"):
            text += newline
            self._require_unchanged(document, text, document.data)
        return [text, *(yaml_edit.new_document(data, newline) for data in added)]

    def _parse(self, text: str, first_line: int) -> yaml_tree.Node | None:
        try:
            return yaml_tree.parse(text)
        except yaml_tree.UnreadableError as error:
            problem, line = str(error), error.line
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or "it holds a control character"
            line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        except RecursionError:
            problem, line = "it is nested too deeply", 0
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, text)), "correct the YAML")
        raise UsageError(f"{self.name}, line {first_line + line}: {problem}; {remedy}")

    def _render(self, document: _Document, data: Any) -> str:
        if document.root is None or document.root.value == data:
            return document.text
        text = yaml_edit.rewrite(document.text, document.root, data)
        self._require_unchanged(document, text, data)
        return text

    def _require_unchanged(self, document: _Document, text: str, data: Any) -> None:
        """Reading the text back proves that no edit changed another value, as an edit inside an anchor would."""
        try:
            result = yaml_tree.parse(text)
        except (YAMLError, yaml_tree.UnreadableError):
            result = None
        if result is None or result.value != data:
            raise UsageError(
                f"{self.name}, line {document.line}: this document cannot be changed without changing other values "
                "in it; write out its YAML aliases, or end the file with a line break"
            )


def _is_list(data: Any) -> bool:
    return isinstance(data, dict) and str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list)


def _objects(data: Any) -> list[Data]:
    if _is_list(data):
        return [found for item in data["items"] for found in _objects(item)]
    return [data] if isinstance(data, dict) and isinstance(data.get("kind"), str) else []


def _with_current_items(listing: Data, resources: dict[int, Resource]) -> Data:
    """A List without its deleted items, and with the added ones at its end."""
    kept = []
    added = []
    for item in listing["items"]:
        resource = resources.get(id(item))
        if resource is None:
            kept.append(_with_current_items(item, resources) if _is_list(item) else item)
        elif not resource.is_deleted:
            kept.append(item)
            added += resource.added_after
    return listing | {"items": kept + added}
