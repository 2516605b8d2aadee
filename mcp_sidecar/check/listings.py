"""A server's lists, read through every page."""

from dataclasses import dataclass, field

from mcp_sidecar.check.client import Client
from mcp_sidecar.check.replies import Json, Reply, mapping, sequence

_MAX_PAGES = 1000
# By the member that holds the items: the method, the capability that covers it, and what names an item.
KINDS = {
    "tools": ("tools/list", "tools", "name"),
    "prompts": ("prompts/list", "prompts", "name"),
    "resources": ("resources/list", "resources", "uri"),
    "resourceTemplates": ("resources/templates/list", "resources", "uriTemplate"),
}


@dataclass
class Listing:
    method: str
    capability: str
    first_page: Reply
    items: list[tuple[str, Json]] = field(default_factory=list)
    cut_short: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.items]

    @property
    def by_name(self) -> dict[str, Json]:
        return dict(self.items)


async def list_all(client: Client) -> dict[str, Listing]:
    return {kind: await _list(client, kind) for kind in KINDS}


async def _list(client: Client, kind: str) -> Listing:
    method, capability, key = KINDS[kind]
    page = await client.request(method)
    listing = Listing(method, capability, page)
    cursors = list[object]()
    while page.ok:
        listing.items += [(str(mapping(item).get(key)), mapping(item)) for item in sequence(page.result.get(kind))]
        cursor = page.result.get("nextCursor")
        if cursor is None:
            return listing
        if cursor in cursors or len(cursors) == _MAX_PAGES:
            listing.cut_short = f"{method} does not end: stopped after {len(cursors) + 1} pages"
            return listing
        cursors.append(cursor)
        page = await client.request(method, {"cursor": cursor})
    listing.cut_short = f"{method} fails on page {len(cursors) + 1}: {page}" if cursors else None
    return listing
