import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings
from mcp_sidecar.store.key import load_key


def test_sidecars_that_start_together_make_one_private_key(tmp_path):
    folder = tmp_path / "state"
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(load_key, [Settings(data_dir=folder)] * 8))
    assert len(keys) == 1
    assert [path.name for path in folder.iterdir()] == ["key"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "key")] == [0o700, 0o600]
    assert load_key(Settings(key=(folder / "key").read_text().strip())) in keys
    assert load_key(Settings(data_dir=tmp_path / "other")) not in keys


@pytest.mark.parametrize("saved", [b"sesame", b"sesame\n", b"\xef\xbb\xbfsesame\r\n"])
def test_a_key_file_means_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "key").write_bytes(saved)
    assert load_key(Settings(key_file=tmp_path / "key")) == load_key(Settings(key="sesame"))


@pytest.mark.parametrize(("saved", "complaint"), [(b"\n", "is empty"), ("sesame".encode("utf-16"), "not UTF-8")])
def test_a_useless_key_file_is_refused(tmp_path, saved, complaint):
    (tmp_path / "key").write_bytes(saved)
    with pytest.raises(UsageError, match=complaint):
        load_key(Settings(key_file=tmp_path / "key"))


def test_a_folder_that_cannot_be_written_gives_a_temporary_key(tmp_path, caplog):
    (tmp_path / "file").touch()
    settings = Settings(data_dir=tmp_path / "file" / "state")
    assert load_key(settings) != load_key(settings)
    assert "temporary key" in caplog.text


@pytest.mark.parametrize("damage", [lambda saved: saved[:40], lambda saved: bytes(65), lambda saved: b""])
def test_a_damaged_key_file_is_reported_and_left_as_it_is(tmp_path, caplog, damage):
    load_key(Settings(data_dir=tmp_path))
    assert not caplog.text
    damaged = damage((tmp_path / "key").read_bytes())
    (tmp_path / "key").write_bytes(damaged)
    load_key(Settings(data_dir=tmp_path))
    assert str(tmp_path / "key") in caplog.text
    assert (tmp_path / "key").read_bytes() == damaged
