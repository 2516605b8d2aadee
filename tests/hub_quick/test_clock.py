"""A wrong clock does not cost the fleet its history."""

from types import SimpleNamespace

from mcp_sidecar.hub.batch import read_batch
from mcp_sidecar.hub.storage import store as module
from mcp_sidecar.hub.storage.store import HubStore, backend_of
from mcp_sidecar.settings import Settings
from tests.hub_quick.running import Sealer


def test_a_jump_of_two_years_removes_nothing_until_it_has_lasted(tmp_path, database, monkeypatch):
    settings = Settings(data_dir=tmp_path / "hub")
    store = HubStore(settings, backend_of(settings), print)
    store.append([read_batch("shop", None, b"\n".join(Sealer().calls().lines), "identity")])
    store.tidy()
    start = module.now_ms() + 730 * 86_400_000
    hours = 0
    monkeypatch.setattr(module, "now_ms", lambda: start + hours * 3_600_000)
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: hours * 3600))
    restarted = HubStore(settings, backend_of(settings), print)
    kept = {}
    for hours in (0, 5, 7):
        restarted.tidy()
        kept[hours] = bool(database.execute("SELECT 1 FROM batches"))
    assert kept == {0: True, 5: True, 7: False}
