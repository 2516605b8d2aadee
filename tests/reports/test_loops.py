from tests.audit.records import answer, command
from tests.reports.test_one_figure import BAD_INPUT, settle
from tests.support import messages as m


def test_a_loop_is_told_from_paging_and_from_polling_that_makes_progress(proxied):
    sidecar, client = proxied()
    client.list_tools()
    for number in range(60):
        client.call(reply=m.text_result("same", _meta={"served": number}), X_Run_Id="stuck")
        client.call(("search", "fetch")[number % 2], X_Run_Id="circling")
        client.call(reply=m.tool_failure(f"timed out after {number} ms"), X_Run_Id="retrying")
        client.call(arguments={"query": "disk", "cursor": number}, X_Run_Id="paging")
        client.call(reply=m.text_result(f"{number:03}% done"), X_Run_Id="polling")
        client.call(arguments={"query": number if number % 5 == 0 else "status"}, X_Run_Id="working")
        client.call()  # any number of anonymous agents
    settle(sidecar, client)

    runs = answer("runs", "--from", sidecar.data_dir)
    assert {run["run_id"] for run in runs[:3]} == {"stuck", "circling", "retrying"}
    assert [(run["calls"], run["loop"]) for run in runs] == [(60, True)] * 3 + [(60, False)] * 4
    findings = sidecar.events("compat.finding", kind="agent_loop")
    assert sorted(finding["run_id"] for finding in findings) == ["circling", "retrying", "stuck"]

    for run in ("stuck", "circling"):
        assert len(command("trace", run, "--from", sidecar.data_dir).stdout.splitlines()) < 30
    assert "ended the same way 59 more times" in command("trace", "stuck", "--from", sidecar.data_dir).stdout
    assert command("trace", "paging", "--from", sidecar.data_dir).stdout.count("tool.started") == 60


def test_tools_says_how_often_the_next_try_puts_a_rejection_right(proxied):
    sidecar, client = proxied()
    client.list_tools()
    for run, replies in {"a": (BAD_INPUT, None, None), "b": (BAD_INPUT, BAD_INPUT, None), "c": (BAD_INPUT,)}.items():
        for reply in replies:
            client.call(reply=reply, X_Run_Id=run)
            client.call("fetch", X_Run_Id=run)
    settle(sidecar, client)
    retries = {report["tool"]: report["retries"] for report in answer("tools", "--from", sidecar.data_dir)}
    assert retries["search"] == {"tried_again": 3, "put_right": 2, "put_right_ratio": 0.6667}
    assert retries["fetch"] is None


def test_a_large_structured_result_that_grows_is_neither_a_loop_nor_a_breach_of_its_schema(proxied):
    sidecar, client = proxied()
    client.list_tools(outputSchema={"type": "object"})
    for number in range(23):
        client.call(reply=m.text_result(structuredContent={"log": "x" * (300_000 + number)}), X_Run_Id="tailing")
    sidecar.wait_for("tool.finished", count=23)
    client.call(reply=m.text_result(structuredContent="no object"))
    (finding,) = sidecar.wait_for("compat.finding")
    assert (finding["kind"], finding.get("run_id")) == ("output_schema_violation", None)
