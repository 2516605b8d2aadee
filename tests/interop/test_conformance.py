"""The official conformance suite gives each check the same result with and without the sidecar."""

import collections
import json
import re
import subprocess

import pytest

from tests.interop.bench import TERMINAL
from tests.interop.programs import NODE, PACKAGES

PASSED_DIRECTLY = {"2025-11-25": 84, "2026-07-28": 169}


def run_suite(origin, revision, folder):
    """By scenario and check: the status of each time it ran, and what the suite said of those that failed."""
    suite = [NODE, PACKAGES / "conformance/dist/index.js", "server", "--requirements", revision]
    subprocess.run([*suite, "--url", f"{origin}/mcp", "--output-dir", folder], capture_output=True, check=False)
    statuses, messages = collections.defaultdict(list), {}
    for report in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.*", report.parent.name)[1]
        for check in json.loads(report.read_text()):
            if check["status"] != "INFO":  # the suite's log of what it sent, not a check
                statuses[f"{scenario}/{check['id']}"].append(check["status"])
                messages[f"{scenario}/{check['id']}"] = check.get("errorMessage")
    return dict(statuses), messages


def differences(bench, route, revision, folder):
    direct, _ = run_suite(bench.server("conformance", "http").origin, revision, folder / "direct")
    assert sum(statuses.count("SUCCESS") for statuses in direct.values()) == PASSED_DIRECTLY[revision]

    sidecar = bench.new_sidecar("conformance", route)
    proxied, messages = run_suite(sidecar.url, revision, folder / "proxied")
    assert sidecar.stop() == 0

    started = [event["call_id"] for event in sidecar.events("tool.started")]
    ended = [event for event in sidecar.events() if event["event"] in TERMINAL and event.get("correlated", True)]
    assert started
    assert sorted(event["call_id"] for event in ended) == sorted(started)
    assert "Traceback" not in "".join(sidecar.stderr)
    return {
        check: (direct.get(check), proxied.get(check), messages.get(check))
        for check in direct | proxied
        if direct.get(check) != proxied.get(check)
    }


@pytest.mark.xdist_group("conformance")
@pytest.mark.parametrize("revision", PASSED_DIRECTLY)
def test_through_the_proxy(bench, revision, tmp_path):
    assert differences(bench, "http", revision, tmp_path) == {}


@pytest.mark.xdist_group("conformance")
@pytest.mark.timeout(300)
@pytest.mark.parametrize("revision", PASSED_DIRECTLY)
def test_through_the_bridge(bench, revision, tmp_path):
    """The same server on stdio, so that the HTTP side that the suite judges is the sidecar's own."""
    assert differences(bench, "bridge", revision, tmp_path) == {}
