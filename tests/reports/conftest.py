import pytest

from tests.audit.conftest import no_real_state_folder  # noqa: F401
from tests.reports.block_cases import small_blocks  # noqa: F401
from tests.reports.server import Client, Obliging


@pytest.fixture
def proxied(start_sidecar):
    """Starts a sidecar in front of the obliging server, and gives it with a client."""
    with Obliging() as server:

        def start(*flags, **options):
            sidecar = start_sidecar("--upstream", server.server_port, "--name", "shop", *flags, **options)
            return sidecar, Client(sidecar, server)

        yield start
