import contextlib

import pytest

from tests.interop.bench import Bench


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    with contextlib.ExitStack() as running:
        yield Bench(running, tmp_path_factory.mktemp("interop"))
