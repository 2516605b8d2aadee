"""The journal beside stdout."""

import contextlib
import os
import time

from mcp_sidecar.export.log import Output
from mcp_sidecar.model.health import Health
from mcp_sidecar.protocol.refs import ref_of
from mcp_sidecar.store.journal import Journal
from tests.support.sidecar import eventually


def test_a_disk_that_hangs_stops_neither_stdout_nor_the_exit(tmp_path):
    hanging = tmp_path / "running" / f"{ref_of('shop')}-{ref_of('one')}.journal"
    hanging.parent.mkdir()
    os.mkfifo(hanging)  # opening it waits for a reader
    os.link(hanging, tmp_path / "fifo")
    journal = Journal(tmp_path, "shop", "one")
    printed = tmp_path / "stdout"
    with printed.open("wb") as stdout, contextlib.ExitStack() as exits:
        exits.callback(lambda: os.close(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK)))
        output = Output("stdout", stdout.fileno(), Health(), journal)
        for line in (b"first\n", b"second\n"):
            output.write(line)
            eventually(lambda line=line: printed.read_bytes().endswith(line))
        started = time.monotonic()
        output.close(30)
        journal.close()
        assert time.monotonic() - started < 20


def test_a_piece_is_in_the_journal_before_it_is_printed_and_is_marked_after(tmp_path):
    def content():
        return b"".join(path.read_bytes() for path in tmp_path.glob("running/*"))

    (tmp_path / "running").mkdir()
    journal = Journal(tmp_path, "shop", "one")
    seen = []
    journal.record(b"line\n", lambda lines: seen.append(content()))
    assert seen == [b"line\n"]
    eventually(lambda: content() == b"line\n\n")
    journal.close()
    eventually(lambda: not list(tmp_path.glob("running/*")))
