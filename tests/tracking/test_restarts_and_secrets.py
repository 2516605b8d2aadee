"""What only a real process shows: the store across a kill, and redaction of what the tracker hands on."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.support import messages as m
from tests.support.sidecar import eventually, run_cli
from tests.support.wire import Upstream, post


def test_a_retry_in_flight_at_a_kill_ends_as_unknown(start_sidecar, tmp_path):
    arrived, released = threading.Event(), threading.Event()

    def script(request, peer):
        if "requestState" in request.json["params"]:
            arrived.set()
            released.wait(30)
        else:
            peer.reply(m.input_required(keys=()))

    with Upstream() as upstream, ThreadPoolExecutor() as pool:
        upstream.script = script
        first = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        post(first.port, m.call())
        pool.submit(post, first.port, m.call(id=2, requestState="opaque-state"))
        assert arrived.wait(30)
        post(first.port, m.stateless("ping"), {"X-Request-Id": "written-after"})
        eventually(lambda: run_cli("trace", "written-after", "--data-dir", tmp_path).returncode == 0)
        first.stop(signal.SIGKILL)
        released.set()
        second = start_sidecar("--upstream", upstream.url, data_dir=tmp_path)
        (ending,) = eventually(lambda: second.events("tool.finished"))
    assert (ending["reason"], ending["call_id"]) == ("sidecar_restarted", first.events("tool.started")[0]["call_id"])


def test_a_request_state_echoed_for_any_method_is_masked(start_sidecar):
    with Upstream() as upstream:
        upstream.script = lambda request, peer: peer.reply(m.error(-32602, "cannot open plain-words-inside"))
        sidecar = start_sidecar("--upstream", upstream.url, "--capture", "errors")
        post(sidecar.port, m.stateless("prompts/get", name="p", requestState="plain-words-inside"))
        (event,) = eventually(lambda: sidecar.events("request.finished"))
    assert event["error_text"].startswith("cannot open [redacted:")
