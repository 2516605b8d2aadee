"""The resources that the server has listed. Any other URI may hold data, and is not recorded as it is."""

import re

from mcp_sidecar.protocol.messages import read_items, read_members, read_value, text
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.protocol.views import ABSENT, Listing

_MAX_URIS = 10_000
_MAX_TEMPLATES = 256
_MAX_URI_LENGTH = 8192
_EXPRESSION = re.compile(r"\{[^{}]*\}")


class Resources:
    def __init__(self) -> None:
        self._uris: set[str] = set()  # hashed, so that their length does not matter
        self._templates: dict[str, list[str]] = {}  # with the text between their expressions

    def learn(self, listing: Listing) -> None:
        for raw in read_items(listing.resources)[: _MAX_URIS - len(self._uris)]:
            if uri := text(read_value(read_members(raw).get("uri", ABSENT))):
                self._uris.add(ref_of(uri))
        for raw in read_items(listing.resource_templates)[: _MAX_TEMPLATES - len(self._templates)]:
            template = text(read_value(read_members(raw).get("uriTemplate", ABSENT)))
            if template and len(template) <= _MAX_URI_LENGTH:
                self._templates[template] = _EXPRESSION.split(template)

    def listed_as(self, uri: str) -> str | None:
        """The listed URI that `uri` is, or else the most specific template that it matches."""
        if len(uri) > _MAX_URI_LENGTH:
            return None
        if uri in self._templates or ref_of(uri) in self._uris:
            return uri
        matching = (template for template, literals in self._templates.items() if _has_in_order(uri, literals))
        return max(matching, key=lambda template: sum(map(len, self._templates[template])), default=None)


def _has_in_order(uri: str, literals: list[str]) -> bool:
    position = 0
    for literal in literals:
        position = uri.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return len(literals) > 1 and uri.startswith(literals[0]) and uri.endswith(literals[-1])
