"""The official Python SDK fails no check."""

import subprocess
import sys
from pathlib import Path

from mcp_sidecar.check.http_channel import Endpoint
from tests.check.harness import check

SERVER = (sys.executable, str(Path(__file__).with_name("sdk_server.py")))
PLAN = """
call = [
  { tool = "search", arguments = { query = " größer " } },
  { tool = "charge", arguments = { key = "sample" }, answer = { sure = true }, try_bad_arguments = true },
]
unavailable = { tool = "offline" }
effect = { tool = "charge", idempotency_argument = "key", answer = { sure = true } }
slow = { tool = "slow", arguments = { seconds = 600 }, seconds = 0.05 }
counter = { tool = "charged" }
"""
# What this server and this plan give no occasion for.
UNTRIED = {"extensions.absent", "tasks.transitions", "tasks.restart", "errors.denial", "errors.unknown_outcome"}
UNTRIED |= {"primitives.filtered_lists", "observability.chain", "contract.baseline"}


def not_passed(run, revision):
    assert not run.failed(), [result for result in run.results if result.status == "fail"]
    return {result.id for result in run.results if result.revision == revision and result.status != "pass"} - UNTRIED


async def test_over_http_in_both_eras():
    with subprocess.Popen([*SERVER, "http"], stdout=subprocess.PIPE, text=True) as server:
        try:
            endpoint = Endpoint(server.stdout.readline().strip(), {"Authorization": "Bearer sdk-7c41e09b"})
            run = await check(endpoint, PLAN, revisions=("2026-07-28", "2025-11-25", "2025-03-26"))
        finally:
            server.kill()
    assert not_passed(run, "2026-07-28") == {"transport.stdout"}
    modern_only = {"capabilities.missing", "extensions.unknown", "transport.headers"}
    assert not_passed(run, "2025-11-25") == {"transport.stdout"} | modern_only


async def test_over_stdio():
    run = await check((*SERVER, "stdio"), PLAN)
    http_only = {id for id in not_passed(run, "2026-07-28") if id.startswith("authorization.")}
    http_only |= {"transport.headers", "transport.origin", "transport.disconnect"}
    assert not_passed(run, "2026-07-28") == http_only
