"""A file of manifests: its resources as data that may be changed, and its text with those changes."""

import copy
import re
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.error import YAMLError

from mcp_sidecar.inject import yaml_edit, yaml_tree
from mcp_sidecar.inject.resources import Resource
from mcp_sidecar.model.errors import UsageError

_DOCUMENT_START = re.compile(r"^(?=---(?:\s|\Z))", re.MULTILINE)
# These are most of the bytes in a large bundle, and nothing in them matters here.
_NOT_READ = re.compile(r"^kind: *(CustomResourceDefinition|ConfigMap|Secret)\s*$", re.MULTILINE)
_REMEDIES = {
    r"\{\{": "if it is a template, render it first",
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
            self._documents.append(_Document(text, line, root, copy.deepcopy(root.value) if root else None))
            line += text.count("\n")

    def resources(self) -> list[Resource]:
        return [
            Resource(data, f"{self.name}, line {document.line}")
            for document in self._documents
            for data in _objects(document.data)
        ]

    def text(self) -> str:
        return "".join(map(self._render, self._documents)).replace("\n", self._line_end)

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

    def _render(self, document: _Document) -> str:
        if document.root is None or document.root.value == document.data:
            return document.text
        text = yaml_edit.rewrite(document.text, document.root, document.data)
        # Reading the result back proves that no splice changed anything else, as one inside an anchor would.
        try:
            result = yaml_tree.parse(text)
        except (YAMLError, yaml_tree.UnreadableError):
            result = None
        if result is None or result.value != document.data:
            raise UsageError(
                f"{self.name}, line {document.line}: this document cannot be changed without changing other values "
                "in it; write out its YAML aliases, or end the file with a line break"
            )
        return text


def _objects(data: Any) -> list[dict[str, Any]]:
    if not isinstance(data, dict) or not isinstance(data.get("kind"), str):
        return []
    if data["kind"].endswith("List") and isinstance(data.get("items"), list):
        return [found for item in data["items"] for found in _objects(item)]
    return [data]
