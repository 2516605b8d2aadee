"""Runs each fuzz target: for a fixed count of inputs in the quick version, for a fixed time in the full one."""

import os
import re
import subprocess
import sys

import pytest

from tests.reliability.scale import scaled

QUICK_RUNS = {"sse": 2000, "splice": 5000, "upstream_leg": 800, "client_leg": 600, "redaction": 400}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("target", QUICK_RUNS)
def test_the_fuzzer_finds_nothing(target, tmp_path):
    bounds = scaled(["-seed=1", f"-runs={QUICK_RUNS[target]}"], ["-max_total_time=45"])
    command = [sys.executable, "-m", "tests.reliability.fuzz", target, *bounds]
    env = os.environ | {"FUZZ_DIR": str(tmp_path), "PYTHONHASHSEED": "0"}
    run = subprocess.run(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    assert run.returncode == 0, run.stdout[-6000:]
    print(re.findall(r"Done \d+ runs.*", run.stdout)[0])
