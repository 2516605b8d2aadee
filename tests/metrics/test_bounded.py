"""No client can grow a label set, hold its places, or break a scrape."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from mcp_sidecar.model.event import Violation
from tests.metrics.meter import Meter

OPERATIONS = "mcp_server_operation_duration_seconds_count"


def invent(meter, numbers):
    for number in numbers:
        name = f"made-up-{number}"
        meter.call(name, "invalid_input", "unknown_tool", known=False, client=name, protocol_version=name)
        violations = (Violation(name, "additionalProperties"), Violation("child." * number + "name", name))
        meter.call("search", "invalid_input", "invalid_arguments", violations=violations)
        meter.request(name, "tool_error", rpc_code=number, protocol_version=f"{3000 + number}-01-01")
        meter.request("roots/list", "tool_error", rpc_code=number, initiator="server")
        meter.request("prompts/get", prompt=name)
        meter.publish("task.finished", tool="search", status=name, previous_status=name, previous_status_ms=1000)
        meter.publish("compat.finding", kind="deprecated_feature", client=name)


def test_invented_names_make_no_more_series_and_are_still_counted():
    meter = Meter(max_client_labels=5)
    invent(meter, range(100))
    before = len(meter.scrape().all)
    invent(meter, range(100, 600))
    scrape = meter.scrape()
    assert len(scrape.all) == before
    assert scrape.labels("mcp_tool_started_total", "tool") == {"search", "_other"}
    assert scrape.value("mcp_tool_rejected_total", tool="_other", reason="unknown_tool") == 600
    assert scrape.value("mcp_tool_violations_total", argument="*") == 600
    assert scrape.labels("mcp_requests_total", "protocol_version") == {"_other", "_unknown"}
    assert scrape.value(OPERATIONS, mcp_method_name="_other", error_type="_other") == 600


def test_a_real_client_takes_a_place_from_a_flood_of_invented_ones():
    meter = Meter(max_client_labels=5)
    for number in range(500):
        meter.request(client=f"made-up-{number}")
        if number > 100 and number % 5 == 0:
            meter.request(client="ide")
    clients = meter.scrape().labels("mcp_requests_total", "client")
    assert "ide" in clients
    assert len(clients - {"_other"}) == 5


def test_a_client_that_has_gone_quiet_gives_up_its_place():
    meter = Meter(max_client_labels=1)
    for _ in range(1000):
        meter.request(client="old")
    for _ in range(100):
        meter.now += 60
        meter.request(client="new")
    assert meter.scrape().labels("mcp_requests_total", "client") == {"new", "_other"}


def test_ever_busier_names_cannot_churn_the_series():
    meter = Meter(max_client_labels=50)
    for number in range(50):
        meter.request(client=f"quiet-{number}")
    for number in range(40):
        for _ in range(16):
            meter.request(client=f"busy-{number}")
    seen = {name for name in meter.scrape().labels("mcp_requests_total", "client") if name.startswith("busy")}
    assert len(seen) == 10


def test_a_denied_client_earns_no_label_but_keeps_the_one_it_has():
    meter = Meter()
    meter.request(client="ide")
    meter.request(outcome="denied", client="ide")
    meter.request(outcome="denied", client="stranger")
    denied = meter.scrape().samples("mcp_requests_total", outcome="denied")
    assert {sample.labels["client"] for sample in denied} == {"ide", "_other"}


def test_listed_tools_take_the_places_of_names_that_were_only_answered():
    meter = Meter(max_tool_labels=3)
    for name in "abcd":
        meter.call(name)
    meter.list("search", "fetch", "a", "one-too-many")
    meter.call("one-too-many")
    scrape = meter.scrape()
    assert scrape.labels("mcp_tool_started_total", "tool") == {"search", "fetch", "a", "_other"}
    assert scrape.value("mcp_tool_started_total", tool="_other") == 2
    assert scrape.value("mcp_tool_definition_hash", tool="_other") is None
    assert scrape.value("mcp_sidecar_label_usage_ratio", label="tool") == 1


def test_a_long_tool_list_starts_with_few_series_a_tool():
    meter = Meter()
    meter.list(*(f"tool{number}" for number in range(120)))
    scrape = meter.scrape()
    assert len([sample for sample in scrape.all if sample.labels.get("tool") == "tool119"]) <= 15
    assert scrape.value("mcp_tool_rejected_total", tool="tool119", reason="invalid_arguments") == 0


def test_a_new_revision_becomes_a_label_once_the_server_offers_it():
    meter = Meter()
    meter.publish("server.discover", supported_versions=("2027-06-01", "nonsense"))
    for version in ("2027-06-01", "2025-11-25", "2028-01-01", "nonsense"):
        meter.request(protocol_version=version)
    assert meter.scrape().labels("mcp_requests_total", "protocol_version") == {"2027-06-01", "2025-11-25", "_other"}


@settings(max_examples=20)
@given(st.lists(st.text(st.characters(), max_size=20), max_size=3))
@example(['x"} 1\nmcp_forged 1', "back\\", "# EOF\n"])
@example(["\ud800", "\ud801", "\x00", "\r"])
@example(["_other", "_unknown", "", "a" * 5000, "a" * 5001])
def test_any_name_stays_text_in_a_valid_scrape(names):
    meter = Meter()
    for name in names:
        meter.list(name)
        meter.call(name, "invalid_input", "invalid_arguments", client=name, violations=(Violation(name, "type"),))
        meter.request("prompts/get", prompt=name)
    scrape = meter.scrape()
    assert scrape.value("mcp_tool_started_total") == len(names)
    assert scrape.value("mcp_forged") is None
    assert all(len(value) <= 128 for sample in scrape.all for value in sample.labels.values())
