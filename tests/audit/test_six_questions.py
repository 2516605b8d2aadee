"""Who, when, with what, how decided, with what result and in which run: from the records of real SDK traffic alone."""

from datetime import UTC, datetime

import pytest

from tests.audit.records import answer, stored
from tests.support.sidecar import run_cli

pytestmark = pytest.mark.xdist_group("six questions")

BEGAN = datetime.now(UTC)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    ports = [f"--{name}=127.0.0.1:0" for name in ("listen", "admin", "console")]
    result = run_cli("demo", "--duration", "2s", "--bad-share", "0.5", "--data-dir", folder, *ports)
    assert result.returncode == 0, result.stderr
    return folder


def six_answers(folder, event):
    """Starting from nothing but the id of the call."""
    story = answer("trace", event["call_id"], "--data-dir", folder)
    (entry,) = story["entries"]
    facts = entry["facts"]
    assert story["complete"]
    assert BEGAN < datetime.fromisoformat(entry["start"]) <= datetime.fromisoformat(entry["end"]) < datetime.now(UTC)
    run = answer("trace", facts["run_id"], "--data-dir", folder)
    assert entry in run["entries"]
    assert {other["facts"]["subject"] for other in run["entries"]} == {facts["subject"]}
    assert facts["server_version"] in ("1.0.0", "1.1.0")  # the demo's release comes midway, so a call may see either
    return {
        "who": (facts["subject"], facts["tenant"], facts["identity"]),
        "when": facts["protocol_version"],
        "with what": (facts["tool"], facts["scopes"]),
        "decided": (facts.get("decision"), facts["reason"]),
        "result": facts["outcome"],
        "run": facts["run_id"][:4],
    }, entry


def test_a_denied_call(folder):
    answers, _ = six_answers(folder, stored(folder, "--event", "tool.rejected", "--outcome", "denied")[0])
    assert answers == {
        "who": ("auditor", "initech", "claimed"),
        "when": "2026-07-28",
        "with what": ("rollback_deploy", ["incidents:read"]),
        "decided": ("deny", "insufficient_scope"),
        "result": "denied",
        "run": "run-",
    }


def test_a_rejected_call(folder):
    event = next(event for event in stored(folder, "--reason", "invalid_arguments") if "violations" in event)
    answers, entry = six_answers(folder, event)
    assert answers["who"][1:] in {(tenant, "claimed") for tenant in ("acme", "globex", "initech")}
    assert answers["when"] in {"2025-11-25", "2026-07-28"}
    assert answers["with what"][0] in ("search_incidents", "service_health")
    assert "incidents:read" in answers["with what"][1]
    assert (answers["decided"], answers["result"], answers["run"]) == (
        (None, "invalid_arguments"),
        "invalid_input",
        "run-",
    )
    assert entry["facts"]["violations"][0]["path"] in ("limit", "service", "environment")


def test_a_task_with_input(folder):
    answers, entry = six_answers(folder, stored(folder, "--event", "task.resumed")[0])
    assert answers == {
        "who": ("on-call-engineer", "acme", "claimed"),
        "when": "2026-07-28",
        "with what": ("diagnose", ["incidents:read", "incidents:write"]),
        "decided": ("allow", "ok"),
        "result": "success",
        "run": "run-",
    }
    assert [phase["kind"] for phase in entry["phases"]] == ["server", "task", "waiting", "task"]


def test_the_reports_name_the_clients_that_need_the_handshake(folder):
    fates = {client["client"]: client["without_handshake"] for client in answer("clients", "--data-dir", folder)}
    assert fates == {
        "status-poller": "ready",
        "helpdesk-plugin": "breaks",
        "deploy-assistant": "breaks",
        "nightly-script": "breaks",  # its one try at a newer revision is refused
        "ops-console": "ready",
        "triage-bot": "ready",
    }
