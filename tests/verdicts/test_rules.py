"""The operator's rules."""

import pytest

from mcp_sidecar.settings.verdict_rules import verdict_rule
from tests.support import messages as m
from tests.support.sidecar import run_cli
from tests.verdicts.replies import answered, failure, listed, text_result, unflagged

REFUSED = "connect ECONNREFUSED 10.1.2.3:5432"


def rules(*texts):
    return {"verdict_rule": tuple(map(verdict_rule, texts))}


@pytest.mark.parametrize(
    ("texts", "reason", "evidence"),
    [
        (["declined text=ECONN\\w+ 10"], "not_found", "rule"),
        (["success tool=ord*"], "ok", "rule"),
        (["crashed ref=a20482482baa"], "crashed", "rule"),
        (["denied tool=orders ref=a20482482baa text=^connect", "success tool=orders"], "forbidden", "rule"),
        (["denied tool=other", "denied ref=000000000000", "denied text=^ECONN"], "dependency_failed", "text"),
    ],
)
def test_the_first_rule_that_matches_decides(texts, reason, evidence):
    event = failure(REFUSED, **rules(*texts))
    assert (event["reason"], event["evidence"]) == (reason, evidence)
    assert event.get("error_ref") == (None if reason == "ok" else "a20482482baa")


def test_a_pattern_applies_without_is_error():
    assert unflagged("No luck today")["reason"] == "ok"
    assert unflagged("No luck today", **rules("conflict text=^No luck"))["reason"] == "conflict"
    assert unflagged("E42 bad", rejection_rule=(("invalid_arguments", "E42"),))["reason"] == "invalid_arguments"


@pytest.mark.parametrize("rule", ["denied tool=orders", "denied text=.*", "denied ref=a20482482baa"])
def test_a_rule_for_any_text_leaves_successes_alone(rule):
    assert unflagged("fine", **rules(rule))["reason"] == "ok"


def test_a_false_alarm_is_corrected_by_its_ref():
    talk = listed(**rules(f"success ref={unflagged('Error: none at all')['error_ref']}"))
    assert answered(talk, text_result("Error: none at all"))["outcome"] == "success"
    assert talk.findings == []


def test_a_json_rpc_error_can_be_a_success_but_a_status_stands():
    talk = listed(**rules("success tool=orders"))
    assert answered(talk, m.error(-32603, "nothing to do"))["outcome"] == "success"
    talk.exchange(m.stateless("tools/call", name="orders"), m.error(-32603, "nothing to do"), 401)
    assert talk.named("tool.rejected")[-1]["reason"] == "unauthenticated"


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("declined", "tool=NAME"),
        ("declined=No luck", "tool=NAME"),
        ("maybe tool=a", "expected one of success"),
        ("declined ref=abc", "12 hex digits"),
        ("declined tool=a tool=b", "second rule"),
        ("declined text=(", "not an RE2 pattern"),
    ],
)
def test_a_bad_rule_stops_the_start(rule, complaint, tmp_path):
    ports = ("--listen", "127.0.0.1:0", "--admin", "off", "--console", "off")
    done = run_cli("run", "--upstream", 9, *ports, "--data-dir", tmp_path, "--verdict-rule", rule, timeout=60)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr
