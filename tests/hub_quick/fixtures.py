"""Fixtures for the tests that run on both databases. Each suite has its own `database`."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import pytest

from tests.hub_quick.running import Hub


class Database(NamedTuple):
    flags: tuple[str, ...]
    execute: Callable[[str], list]  # behind the hub's back


@pytest.fixture(autouse=True)
def no_real_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_SIDECAR_DATA_DIR", str(tmp_path / "unused"))


@pytest.fixture
def start_hub(tmp_path, database):
    """Hubs that one test starts share a database, unless it names others."""
    with contextlib.ExitStack() as running:

        def start(*arguments, data_dir=tmp_path / "hub", flags=database.flags, env=None):
            return running.enter_context(Hub(*flags, *arguments, data_dir=data_dir, env=env))

        yield start
