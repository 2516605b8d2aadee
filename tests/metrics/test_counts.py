"""What each event moves."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from mcp_sidecar.export.metrics.series import Window
from mcp_sidecar.model.entry import Snapshot
from mcp_sidecar.model.event import Violation
from mcp_sidecar.model.health import HubProgress
from tests.metrics.meter import OPENMETRICS, SPAN, TRACE, Meter, Scrape

OPERATIONS = "mcp_server_operation_duration_seconds"


@pytest.fixture
def meter():
    return Meter()


def test_three_bad_calls_in_ten_give_a_rejected_ratio_of_three_tenths(meter):
    for _ in range(6):
        meter.call()
    for _ in range(3):
        meter.call("search", "invalid_input", "invalid_arguments")
    meter.call("search", "tool_error", "is_error")
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_started_total", server="shop", tool="search") == 10
    assert scrape.value("mcp_tool_rejected_ratio", tool="search") == 0.3
    assert scrape.value("mcp_tool_finished_total", outcome="tool_error", reason="is_error") == 1
    assert all(sample.labels["server"] == "shop" for sample in scrape.all)


def test_denials_raise_the_rejected_ratio_and_leave_the_invalid_input_ratio_alone(meter):
    meter.call("search", "denied", "unauthenticated")
    assert meter.scrape().value("mcp_tool_invalid_input_ratio") is None
    meter.call("search", "protocol_error", "session_expired")
    meter.call("search", "invalid_input", "invalid_arguments")
    meter.call()
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_rejected_ratio") == 0.75
    assert scrape.value("mcp_tool_invalid_input_ratio") == 0.5


def test_ratios_leave_with_their_windows_and_counters_stay(meter):
    meter.call("search", "invalid_input", "invalid_arguments")
    meter.publish("task.created", tool="search")
    meter.publish("task.input", tool="search")
    meter.publish("task.input", tool="search")
    meter.publish("tool.input_required", tool="search")
    meter.now += 280
    meter.call()
    assert meter.scrape().value("mcp_tool_rejected_ratio") == 0.5
    meter.now += 21
    assert meter.scrape().value("mcp_tool_rejected_ratio") == 0
    meter.now += 300
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_rejected_ratio") is None
    assert (scrape.value("mcp_task_input_ratio"), scrape.value("mcp_tool_input_ratio")) == (2, 0.5)
    meter.now += 3600
    scrape = meter.scrape()
    assert (scrape.value("mcp_task_input_ratio"), scrape.value("mcp_tool_input_ratio")) == (None, None)
    assert scrape.value("mcp_tool_started_total") == 2


def test_a_share_never_passes_one_when_starts_have_left_the_window(meter):
    meter.start()
    meter.now += 301
    meter.publish("tool.rejected", tool="search", outcome="invalid_input", reason="invalid_arguments")
    meter.call("search", "invalid_input", "invalid_arguments")
    assert meter.scrape().value("mcp_tool_rejected_ratio") == 1


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 200), st.booleans()), max_size=40))
def test_a_window_holds_what_is_recent_and_nothing_older(steps):
    window, now, added = Window(300, 2), 0.0, []
    for pause, adds in steps:
        now += pause
        if adds:
            window.add(1, now)
            added.append(now)
        untouched, total = window.totals(now)
        assert untouched == 0
        assert sum(now - then < 289.9 for then in added) <= total <= sum(now - then <= 300 for then in added)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 10, 120, 400]), st.booleans()), min_size=1, max_size=20))
def test_the_rejected_ratio_is_that_of_the_calls_in_the_window(steps):
    meter, calls = Meter(), []
    for pause, rejected in steps:
        meter.now += pause  # whole slots, so that the window's edge is exact
        meter.call("search", *(("invalid_input", "invalid_arguments") if rejected else ()))
        calls.append((meter.now, rejected))
    recent = [rejected for at, rejected in calls if meter.now - at < 300]
    assert meter.scrape().value("mcp_tool_rejected_ratio", tool="search") == sum(recent) / len(recent)


def test_counters_are_zero_as_soon_as_a_tool_is_listed(meter):
    meter.list("search")
    scrape = meter.scrape()
    for name in ("tool_started", "tool_input_required", "tool_abandoned", "task_created", "task_input"):
        assert scrape.value(f"mcp_{name}_total", tool="search") == 0
    assert scrape.value("mcp_tool_rejected_total", tool="search", outcome="throttled", reason="too_large") == 0
    assert scrape.value("mcp_tool_finished_total", tool="search", outcome="unknown", reason="timeout") == 0
    assert scrape.value("mcp_task_finished_total", tool="search", status="failed") == 0
    assert scrape.value("mcp_tool_rejected_ratio") is None


def test_an_uncorrelated_event_moves_one_counter(meter):
    before = meter.scrape().all
    meter.publish(
        "tool.finished", seconds=1, late_start=True, correlated=False, tool="search", outcome="success", reason="ok"
    )
    moved = [sample for sample in meter.scrape().all if sample not in before and sample.name.startswith("mcp_")]
    assert [(sample.name, sample.value) for sample in moved] == [("mcp_sidecar_uncorrelated_total", 1)]


def test_waiting_is_kept_apart_from_server_time(meter):
    meter.call(server_ms=500, wait_ms=60_000, response_bytes=5000)
    meter.call(server_ms=9000, wait_ms=0, task_ref="5c1f")
    meter.call("search", "unavailable", "connect_refused", server_ms=1)
    meter.publish("task.input", tool="search", previous_status="working", previous_status_ms=7000)
    meter.publish(
        "task.finished", tool="search", status="completed", previous_status="input_required", previous_status_ms=3000
    )
    meter.publish("tool.abandoned", tool="search", outcome="abandoned", reason="unobserved", wait_ms=3_600_000)
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_server_seconds_sum", task="false") == 0.5
    assert scrape.value("mcp_tool_server_seconds_sum", task="true") == 9
    assert scrape.value("mcp_tool_input_wait_seconds_sum") == 60
    assert scrape.value("mcp_tool_input_wait_seconds_bucket", le="60.0") == 1
    assert scrape.value("mcp_tool_input_wait_seconds_bucket", le="15.0") == 0
    assert scrape.value("mcp_tool_result_bytes_sum") == 5000
    assert scrape.value("mcp_task_state_seconds_sum", state="working") == 7
    assert scrape.value("mcp_task_finished_total", status="completed") == 1
    assert scrape.value("mcp_tool_abandoned_total", reason="unobserved") == 1


def test_the_operation_histogram_follows_the_convention(meter):
    meter.call("search", "tool_error", "is_error")
    meter.request("prompts/get", prompt="review")
    meter.request("resources/read", "tool_error", rpc_code=-32603)
    meter.request("tools/list", "invalid_input", rpc_code=-32602)
    meter.request("subscriptions/listen")
    meter.request("elicitation/create", initiator="server")
    scrape = meter.scrape()
    assert [sample.labels for sample in scrape.samples(f"{OPERATIONS}_count")] == [
        {"server": "shop"} | labels
        for labels in (
            {"mcp_method_name": "prompts/get", "gen_ai_prompt_name": "review"},
            {
                "mcp_method_name": "resources/read",
                "error_type": "-32603",
                "rpc_status_code": "-32603",
                "rpc_response_status_code": "-32603",
            },
            {"mcp_method_name": "tools/list", "rpc_status_code": "-32602", "rpc_response_status_code": "-32602"},
            {
                "mcp_method_name": "tools/call",
                "gen_ai_tool_name": "search",
                "gen_ai_operation_name": "execute_tool",
                "error_type": "tool_error",
            },
        )
    ]
    bounds = sorted(map(float, scrape.labels(f"{OPERATIONS}_bucket", "le")))
    assert bounds == [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, float("inf")]
    assert scrape.value("mcp_client_operation_duration_seconds_count", mcp_method_name="elicitation/create") == 1
    assert scrape.value("mcp_requests_total") == 5


def test_exemplars_name_sampled_spans_only(meter):
    meter.call(seconds=0.25)
    meter.call(seconds=3, sampled=False)
    (sample,) = [sample for sample in meter.scrape().all if sample.exemplar]
    assert (sample.name, sample.labels["le"]) == (f"{OPERATIONS}_bucket", "0.5")
    assert (sample.exemplar.labels, sample.exemplar.value) == ({"trace_id": TRACE, "span_id": SPAN}, 0.25)


@pytest.mark.parametrize("accept", ["", "*/*", "text/plain;version=0.0.4"])
def test_plain_text_has_the_same_counts_and_no_exemplars(meter, accept):
    meter.call()
    assert meter.sink.render(OPENMETRICS)[1].startswith("application/openmetrics-text")
    body, content_type = meter.sink.render(accept)
    assert content_type == "text/plain; version=0.0.4; charset=utf-8"
    assert b"trace_id" not in body
    assert b"EOF" not in body
    families = {family.name: family for family in text_string_to_metric_families(body.decode())}
    assert sum(sample.value for sample in families["mcp_tool_started"].samples) == 1


def test_definitions_violations_and_findings(meter):
    meter.list("search")
    first = meter.scrape().value("mcp_tool_definition_hash", tool="search")
    meter.list("search", definition_hash="cd34")
    meter.publish("tool.changed", tool="search", breaking=True)
    meter.call("search", "invalid_input", "invalid_arguments", violations=(Violation("filters[].name", "required"),))
    meter.publish("compat.finding", kind="deprecated_feature", client="ide")
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_definition_hash", tool="search") not in (first, None)
    assert scrape.value("mcp_tool_definition_bytes", tool="search") == 300
    assert scrape.value("mcp_tool_changes_total", tool="search", breaking="true") == 1
    assert scrape.value("mcp_tool_last_change_timestamp_seconds", breaking="true") == 1785542400
    assert scrape.value("mcp_tool_violations_total", tool="search", argument="filters[].name", keyword="required") == 1
    assert scrape.value("mcp_compat_findings_total", kind="deprecated_feature", client="ide") == 1


def test_open_work_sessions_and_health(meter):
    meter.list("search")
    meter.open = Snapshot({("search", "running"): 2, (None, "running"): 1, ("capped", "running"): 4}, {"search": 9}, 3)
    meter.publish("session.ended", duration_ms=30_000)
    meter.health.dropped["store"] += 5
    meter.health.redactions["jwt"] += 2
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_open_calls", tool="search", state="running") == 2
    assert scrape.value("mcp_tool_open_calls", tool="_other") == 5
    assert scrape.value("mcp_tool_oldest_wait_seconds", tool="search") == 9
    assert scrape.value("mcp_server_open_sessions") == 3
    assert scrape.value("mcp_server_session_duration_seconds_sum") == 30
    assert scrape.value("mcp_sidecar_dropped_total", sink="store") == 5
    assert scrape.value("mcp_sidecar_redactions_total", rule="jwt") == 2


def test_scrapes_on_another_thread_stay_valid_and_lose_nothing(meter):
    bodies = []
    scraper = threading.Thread(target=lambda: bodies.extend(meter.sink.render(OPENMETRICS)[0] for _ in range(8)))
    scraper.start()
    calls = 0
    while scraper.is_alive():
        calls += 1
        meter.call(f"tool{calls % 5}", client=f"client{calls}", seconds=calls % 7)
    assert len([Scrape(body) for body in bodies]) == 8
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_started_total") == scrape.value(f"{OPERATIONS}_count") == calls


def test_a_cancelled_call_counts_in_latency_and_a_declined_one_in_no_rejected_ratio(meter):
    meter.call("search", "cancelled", "client_disconnected", server_ms=5000)
    meter.call("search", "declined", "not_found", server_ms=1000)
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_server_seconds_sum", tool="search") == 6
    assert scrape.value("mcp_tool_rejected_ratio", tool="search") == 0


def test_a_result_is_sized_without_its_meta(meter):
    meter.call(response_bytes=9000, result_bytes=120)
    assert meter.scrape().value("mcp_tool_result_bytes_sum", tool="search") == 120


def test_a_tool_has_ten_error_groups_and_the_rest_share_one_series(meter):
    for number in range(500):
        meter.call("search", "tool_error", "crashed", error_ref=f"{number:08x}", error_summary=f"error {number}")
    meter.call("search", "tool_error", "crashed", error_ref="00000003", error_summary="worded otherwise")
    scrape = meter.scrape()
    name = "mcp_tool_error_groups_total"
    assert (len(scrape.samples(name)), scrape.value(name), scrape.value(name, error_ref="_other")) == (11, 501, 490)
    assert scrape.value(name, tool="search", error_ref="00000003", reason="crashed", error_summary="error 3") == 2


def test_an_unread_request_is_counted_once(meter):
    meter.start(unread="charset")
    meter.publish("tool.finished", seconds=1, tool="search", outcome="success", reason="ok", unread="charset")
    assert meter.scrape().value("mcp_sidecar_unread_total", reason="charset") == 1


def test_a_loop_is_counted_for_its_tool_from_zero(meter):
    meter.list("search")
    meter.publish("compat.finding", tool="search", kind="hidden_failure")
    assert meter.scrape().value("mcp_tool_loops_total", tool="search") == 0
    meter.publish("compat.finding", tool="search", kind="agent_loop")
    assert meter.scrape().value("mcp_tool_loops_total", tool="search") == 1


def test_only_the_current_release_has_a_series(meter):
    assert meter.scrape().samples("mcp_server_release_info") == []
    meter.start(release="1.0", call_id="long")
    meter.start(release="1.1", call_id="short")
    meter.publish("tool.finished", tool="search", outcome="success", reason="ok", release="1.0", call_id="long")
    assert meter.scrape().labels("mcp_server_release_info", "release") == {"1.1"}


def test_tenants_are_named_only_when_asked_for_and_only_up_to_the_cap(meter):
    asked = Meter(tenant_labels=2)
    for each in (meter, asked):
        each.call("search", "denied", "forbidden", tenant="stranger")
        for tenant in ("acme", "acme", "globex", "initech"):
            each.call(tenant=tenant, server_ms=1500, result_bytes=100)
    assert b"acme" not in meter.sink.render(OPENMETRICS)[0]
    scrape = asked.scrape()
    assert scrape.labels("mcp_tenant_calls_total", "tenant") == {"acme", "globex", "_other"}
    assert scrape.value("mcp_tenant_calls_total") == 5
    assert scrape.value("mcp_tenant_server_seconds_total", tenant="acme") == 3
    assert scrape.value("mcp_tenant_result_bytes_total", tenant="acme") == 200


def test_shipping_has_metrics_only_with_a_hub(meter):
    assert meter.scrape().value("mcp_sidecar_hub_lag_seconds") is None
    meter.health.hub = HubProgress(shipped=7, waiting_since=time.time() - 600)
    scrape = meter.scrape()
    assert scrape.value("mcp_sidecar_hub_shipped_total") == 7
    assert scrape.value("mcp_sidecar_hub_lag_seconds") == pytest.approx(600, abs=60)
