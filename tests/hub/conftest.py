import functools

import pytest

from tests.hub.postgres import Postgres
from tests.hub_quick.fixtures import Database, no_real_state_folder, start_hub  # noqa: F401
from tests.reports.block_cases import small_blocks  # noqa: F401


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def database(postgres):
    name = postgres.new_database()
    return Database(("--database-url", postgres.url(name)), functools.partial(postgres.execute, name))
