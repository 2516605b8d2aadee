import pytest


@pytest.fixture(autouse=True)
def no_real_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_SIDECAR_DATA_DIR", str(tmp_path / "unused"))
