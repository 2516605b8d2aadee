"""Events on stdout, and everything that goes to stderr, without ever waiting for a reader."""

import os
import select
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mcp_sidecar.export.lean_structlog import structlog
from mcp_sidecar.export.terminal import columns
from mcp_sidecar.model.entry import Redacted
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.worker import Worker
from mcp_sidecar.store.journal import Journal

_QUEUE_BYTES = 16 << 20
_GATHER_SECONDS = 0.02


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # whoever shares the descriptor has made it non-blocking
            select.select([], [descriptor], [])


class Output:
    """A standard stream. Whole lines go in, so its users never cut into each other's."""

    def __init__(self, name: str, descriptor: int, health: Health, journal: Journal | None = None) -> None:
        self.name = name
        self.is_terminal = os.isatty(descriptor)
        write_out: Callable[[bytes], None] = partial(write_all, descriptor)
        if journal and not self.is_terminal:
            write_out = partial(journal.record, write_out=write_out)
        self._worker = Worker[bytes](
            name,
            lambda items: write_out(b"".join(items)),
            health,
            interval=_GATHER_SECONDS,
            max_bytes=_QUEUE_BYTES,
        )

    def write(self, lines: bytes, records: int = 1) -> None:
        self._worker.put(lines, records=records, size=len(lines))

    info = write  # what structlog calls

    def close(self, timeout: float) -> None:
        self._worker.close(timeout)


def _as_json_lines(_logger: object, _level: str, logged: Any) -> dict[str, Any]:
    lines = [entry.line for entry in logged["entries"]]
    return {"lines": b"\n".join([*lines, b""]), "records": len(lines)}


def _as_columns(_logger: object, _level: str, logged: Any) -> dict[str, Any]:
    lines = [columns(entry.event) for entry in logged["entries"]]
    return {"lines": "\n".join([*lines, ""]).encode(), "records": len(lines)}


class LogSink:
    """Logs a slice of events at a time. Their JSON is sealed into the audit chain, so it passes on as it is."""

    def __init__(self, output: Output) -> None:
        self.name = output.name
        self._output = output
        render = _as_columns if output.is_terminal else _as_json_lines
        self._log = structlog.wrap_logger(output, processors=[render]).bind()

    def accept(self, entries: Sequence[Redacted]) -> None:
        self._log.info("events", entries=entries)

    def close(self, timeout: float) -> None:
        self._output.close(timeout)
