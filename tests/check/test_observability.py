"""The chain of a call is pulled from a real sidecar's console."""

import asyncio

import msgspec

from mcp_sidecar.query.remote import RemoteStore
from tests.check.faulty_http import HttpServer
from tests.check.harness import check_http, with_status

TASK = '[task]\ntool = "export"'
# The server's metadata names its own port, where a deployed one would name the sidecar's.
OWN_URL = ("authorization.metadata",)


class SplitChain(RemoteStore):
    """Every field is filled, but the end of each call is filed under another trace."""

    def page(self, wanted, cursor=None, backward=False):
        page = super().page(wanted, cursor, backward)
        for record in page.records:
            if record.event.event == "tool.finished":
                record.event.trace_id = "f" * 32
        matches = wanted.matcher()
        return msgspec.structs.replace(page, records=[record for record in page.records if matches(record.event)])


async def test_a_whole_chain_passes_and_a_split_one_fails(start_sidecar):
    async with HttpServer("modern").serving() as server:
        sidecar = await asyncio.to_thread(start_sidecar, "--upstream", server.url, "--console-token", "console-4e1f")
        url, console = f"{sidecar.url}/mcp", (sidecar.console_url, "console-4e1f")

        whole = await check_http(server, TASK, url, store=RemoteStore(*console), skip=OWN_URL)
        split = await check_http(server, TASK, url, store=SplitChain(*console), skip=OWN_URL, timeout=3)

    assert with_status(whole, "fail") == {}
    steps = with_status(whole, "pass")["observability.chain"].rpartition(": ")[2].split(" > ")
    assert sorted(steps) == ["task.created", "task.finished", "tool.finished", "tool.started"]
    assert list(with_status(split, "fail")) == ["observability.chain"]
    assert "0 terminal events" in with_status(split, "fail")["observability.chain"]
