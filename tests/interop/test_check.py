"""`check` finds in the other SDKs exactly the departures from the specification that docs/check.md lists."""

import pytest

from mcp_sidecar.check.http_channel import Endpoint
from tests.check.harness import check, with_status
from tests.interop.programs import server_command

ADD = """
call = [{ tool = "add", arguments = { a = 1, b = 2 }, try_bad_arguments = true }%s]
unavailable = { tool = "crash" }
"""
ASK = ADD % ', { tool = "ask", answer = { name = "checkout" } }'
JOB = 'task = { tool = "job", arguments = { ask = true }, answer = { name = "checkout" } }'
PLANS = {
    "python1": ASK,
    "python1_task": JOB,
    "typescript1": ASK,
    "typescript2": ADD % "" + JOB,
    "fastmcp": ADD % "" + JOB,
    **dict.fromkeys(("go", "java"), ASK),
    **dict.fromkeys(("go_stateless", "mcpgo", "rust", "kotlin"), ADD % ""),
    "everything": 'never_call = ["trigger-long-running-operation"]',
}
BOTH_ERAS = "2025-11-25 2026-07-28"
CASES = [
    ("python1", "http", "2025-11-25", {"errors.unknown_method", "capabilities.client"}),
    ("python1_task", "http", "2025-11-25", {"errors.unknown_method", "transport.origin"}),
    ("typescript1", "http", "2025-11-25", {"transport.origin"}),
    ("typescript2", "http", "2026-07-28", {"transport.origin"}),
    ("typescript2", "stdio", "2026-07-28", {"version.unsupported"}),
    ("fastmcp", "http", "2026-07-28", {"transport.origin", "capabilities.client"}),
    ("go", "http", "2025-11-25", {"errors.unknown_method", "transport.origin"}),
    ("go_stateless", "http", BOTH_ERAS, {"errors.unknown_method", "transport.origin"}),
    ("mcpgo", "http", BOTH_ERAS, {"primitives.bad_arguments", "transport.origin"}),
    ("rust", "http", BOTH_ERAS, {"transport.origin"}),
    ("java", "http", "2025-11-25", {"version.unsupported", "transport.origin"}),
    ("kotlin", "http", "2025-11-25", set()),
    ("everything", "stdio", "2025-11-25", set()),
]


@pytest.mark.parametrize(
    ("name", "transport", "revision", "departures"),
    [pytest.param(*case, id=f"{case[0]}-{case[1]}", marks=pytest.mark.xdist_group(case[0])) for case in CASES],
)
async def test_no_false_failure(bench, name, transport, revision, departures):
    if transport == "http":
        target = Endpoint(f"{bench.server(name, transport).origin}/mcp")
    else:
        target = tuple(server_command(name, transport))
    run = await check(target, PLANS[name])

    assert {result.revision for result in run.results} == set(revision.split())
    assert with_status(run, "fail").keys() == departures, with_status(run, "fail")
    tried = {"primitives.results", "tasks.transitions" if "job" in PLANS[name] else "primitives.bad_arguments"}
    assert tried - departures <= with_status(run, "pass").keys()
