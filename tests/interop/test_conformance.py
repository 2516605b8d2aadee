"""The official conformance suite gives each check the same result with and without the sidecar."""

import collections
import json
import re
import subprocess

import pytest

from tests.interop.bench import TERMINAL
from tests.interop.programs import NODE, PACKAGES
from tests.support.sidecar import eventually

PASSED_DIRECTLY = {"2025-11-25": 84, "2026-07-28": 169}

# The bridge offers no resumption, and answers with JSON where there is nothing to stream. The specification allows
# both, so the suite warns or leaves the check out.
OPTIONAL_STREAM_FEATURES = {
    "server-sse-polling/server-sse-priming-event": ["WARNING"],
    "server-sse-polling/server-sse-retry-field": ["WARNING"],
    "server-sse-polling/server-sse-disconnect-resume": None,
    "server-sse-multiple-streams/server-sse-streams-functional": None,
}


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

    # The suite leaves some questions unanswered, and those calls must end too.
    sidecar = bench.new_sidecar("conformance", route, "--abandon-after", "2s")
    proxied, messages = run_suite(sidecar.url, revision, folder / "proxied")

    def call_ids(*names):
        return sorted(e["call_id"] for e in sidecar.events() if e["event"] in names and e.get("correlated", True))

    eventually(lambda: len(call_ids(*TERMINAL)) >= len(call_ids("tool.started")) > 0)
    assert sidecar.stop() == 0
    assert call_ids(*TERMINAL) == call_ids("tool.started")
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
@pytest.mark.timeout(300)  # each of some thirty sessions starts the server anew
@pytest.mark.parametrize("revision", PASSED_DIRECTLY)
def test_through_the_bridge(bench, revision, tmp_path):
    """The same server on stdio, so that the HTTP side that the suite judges is the sidecar's own."""
    found = differences(bench, "bridge", revision, tmp_path)

    expected = OPTIONAL_STREAM_FEATURES if revision == "2025-11-25" else {}
    assert {check: bridged for check, (_, bridged, _) in found.items()} == expected, found
