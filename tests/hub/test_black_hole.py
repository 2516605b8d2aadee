"""A network that drops every packet, so that only a timeout can tell that a connection is dead."""

import contextlib

import pytest

from tests.hub.network import Network
from tests.hub.test_fleet import PATIENCE, Load, lines_of
from tests.support.sidecar import eventually
from tests.support.wire import Upstream


@pytest.mark.timeout(300)
def test_sidecars_and_the_hub_give_up_their_dead_connections(postgres, start_hub, start_sidecar, tmp_path):
    with contextlib.ExitStack() as running:
        upstream = running.enter_context(Upstream())
        to_database = running.enter_context(Network(postgres.port))
        hub = start_hub(flags=("--database-url", postgres.url(postgres.new_database(), port=to_database.port)))
        to_hub = running.enter_context(Network(hub.port))
        sidecars = [
            start_sidecar("--upstream", upstream.url, "--name", name, "--hub", port, data_dir=tmp_path / name)
            for name, port in (("cut-off", to_hub.port), ("beside-the-hub", hub.port))
        ]
        load = running.enter_context(contextlib.closing(Load(sidecars)))

        def shipped():
            return [sidecar.metric("mcp_sidecar_hub_shipped_total") for sidecar in sidecars]

        eventually(lambda: min(shipped()) > 20)
        with to_hub.black_hole(), to_database.black_hole():
            eventually(lambda: hub.metric("mcp_sidecar_hub_database_up") == 0, PATIENCE)
            assert all(sidecar.metric("mcp_sidecar_hub_lag_seconds") > 5 for sidecar in sidecars)
            before = shipped()
        for sidecar in sidecars:
            load.leave(sidecar)
        # Without the stop, which would itself give up a request that hangs.
        eventually(lambda: all(now > then for now, then in zip(shipped(), before, strict=True)), PATIENCE)

        assert [sidecar.stop() for sidecar in sidecars] == [0, 0]
        assert set(load.statuses) == {200}
        assert sorted(hub.lines()) == sorted(line for sidecar in sidecars for line in lines_of(sidecar))
