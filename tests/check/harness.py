import sys
import tomllib
from pathlib import Path

import msgspec

from mcp_sidecar.check.http_channel import Endpoint
from mcp_sidecar.check.plan import Plan
from mcp_sidecar.check.probe import Options
from mcp_sidecar.check.runner import run_checks
from tests.check.faulty_http import RESTRICTED_TOKEN, TOKEN
from tests.check.faulty_server import PLAN

PATIENCE = 30


def plan_of(text):
    return msgspec.convert(tomllib.loads(text), Plan)


def stdio_command(era, *faults):
    return (sys.executable, "-S", str(Path(__file__).with_name("faulty_server.py")), era, *faults)


async def check(target, plan="", **options):
    return await run_checks(Options(target, plan_of(plan), **{"timeout": PATIENCE} | options))


async def check_http(server, plan=PLAN, url=None, **options):
    endpoint = Endpoint(url or server.url, {"Authorization": f"Bearer {TOKEN}"})
    return await check(endpoint, plan, restricted_token=RESTRICTED_TOKEN, **options)


def with_status(run, status):
    """By check, the evidence."""
    return {result.id: "\n".join(result.evidence) for result in run.results if result.status == status}
