import pytest

from tests.interop.bench import call, names, verdict


@pytest.mark.xdist_group("conformance")
@pytest.mark.parametrize("client", ["python1", "typescript1"])
def test_a_result_that_comes_on_a_resumed_stream_finishes_its_call_once(bench, client):
    """The tool closes its stream midway, so the client has to fetch the result with `Last-Event-ID`."""
    cell = ("conformance", "http", client)
    calls = [call("test_reconnection"), call("test_simple_text")]

    seen = bench.through_sidecar(*cell, calls)

    assert seen.transcript == bench.directly(*cell, calls)
    assert seen.transcript["results"][0]["content"][0]["text"] == "Reconnection test completed"
    assert [names(chain) for chain in seen.chains] == 2 * [["tool.started", "tool.finished"]]
    assert verdict(seen.chains[0]) == ("tool.finished", "success", "ok")
