import contextlib
import threading

import pytest
from hypothesis import HealthCheck, settings

from tests.support.sidecar import Sidecar

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.fixture
def caplog(caplog):
    """Without the threads that an earlier test left behind, such as a sink that is still retrying."""
    earlier = set(threading.enumerate()) - {threading.current_thread()}

    def is_of_this_test(_):
        return threading.current_thread() not in earlier

    handler = caplog.handler
    handler.addFilter(is_of_this_test)
    yield caplog
    handler.removeFilter(is_of_this_test)


@pytest.fixture
def start_sidecar(tmp_path):
    """Starts `mcp-sidecar run ARGUMENTS`; every one is stopped when the test ends."""
    with contextlib.ExitStack() as running:

        def start(*arguments, data_dir=tmp_path / "data", env=None, **options):
            env = {"MCP_SIDECAR_DRAIN_TIMEOUT": "2s"} | (env or {})
            return running.enter_context(Sidecar(*arguments, data_dir=data_dir, env=env, **options))

        yield start
