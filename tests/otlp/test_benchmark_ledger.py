"""The benchmark's promise that nothing was dropped is worth something only if it can fail."""

import sys

import pytest

if sys.platform != "linux":
    pytest.skip("the benchmarks pin processes to cores", allow_module_level=True)

from benchmarks import load
from benchmarks.messages import call, post
from benchmarks.rig import BenchmarkError, own_server
from benchmarks.sidecar import running_sidecar


def test_a_sidecar_that_leaves_spans_out_fails_the_run(tmp_path):
    with (
        own_server("collector", tmp_path) as collector,
        own_server("upstream", tmp_path) as upstream,
        pytest.raises(BenchmarkError, match=r"^the sidecar has 0 spans exported, not [\d,]+\n"),
        running_sidecar(
            sys.executable, collector, ["--upstream", upstream], env={"OTEL_TRACES_SAMPLER": "always_off"}
        ) as sidecar,
    ):
        sidecar.calls = load.flat_out(sidecar.program.port, lambda n: [post(call(n))], 0.05)
