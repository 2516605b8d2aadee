import pytest

from tests.support.rig import Rig


@pytest.fixture(scope="module")
def module_rig(request, tmp_path_factory):
    with Rig(*getattr(request.module, "FLAGS", ()), data_dir=tmp_path_factory.mktemp("data")) as rig:
        yield rig


@pytest.fixture
def rig(module_rig):
    """The module's sidecar, started with its `FLAGS`, and with nothing left from the test before."""
    module_rig.reset()
    yield module_rig
    assert not module_rig.sidecar.metric("mcp_sidecar_errors_total"), "".join(module_rig.sidecar.stderr)
