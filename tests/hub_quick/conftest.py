import contextlib
import sqlite3

import pytest

from tests.hub_quick.fixtures import Database, no_real_state_folder, start_hub  # noqa: F401


@pytest.fixture
def database(tmp_path):
    def execute(sql):
        with contextlib.closing(sqlite3.connect(tmp_path / "hub/hub.db", isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()

    return Database((), execute)
