import contextlib
import shutil

import pytest

pytest.register_assert_rewrite("tests.reliability.stage")

from tests.reliability.stage import Stage  # noqa: E402


@pytest.fixture(params=["plain", "tls"])
def start_stage(tmp_path, request):
    with contextlib.ExitStack() as running:
        running.callback(shutil.rmtree, tmp_path)  # a long run leaves gigabytes
        yield lambda *flags, **options: running.enter_context(
            Stage(tmp_path, *flags, is_tls=request.param == "tls", **options)
        )
