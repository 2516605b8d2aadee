"""Our own log and our libraries', on stderr: redacted, rate-limited, and never blocking."""

import logging
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any

from mcp_sidecar.export.lean_structlog import structlog
from mcp_sidecar.export.log import Output
from mcp_sidecar.export.terminal import printable

_BURST, _PER_SECONDS = 20, 10
_SHOWN_EXTRAS = ("listen", "admin", "console", "upstream", "server")


class _Handler(logging.Handler):
    def __init__(self, output: Output, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._mask = mask
        self._period, self._seen = 0, Counter[tuple[str, int]]()
        as_json = structlog.processors.JSONRenderer()
        processors = [structlog.processors.TimeStamper("iso", key="time"), _as_text if output.is_terminal else as_json]
        self._log = structlog.wrap_logger(output, [*processors, _as_line], structlog.BoundLogger).bind()

    def emit(self, record: logging.LogRecord) -> None:
        if int(record.created // _PER_SECONDS) != self._period:
            self._period, self._seen = int(record.created // _PER_SECONDS), Counter()
        self._seen[record.pathname, record.lineno] += 1
        if self._seen[record.pathname, record.lineno] > _BURST:
            return
        entry = {"level": record.levelname.lower(), "message": self._mask(record.getMessage())}
        entry |= {name: self._mask(str(value)) for name in _SHOWN_EXTRAS if (value := getattr(record, name, None))}
        if record.exc_info and record.exc_info[0]:
            # Where it happened, but neither locals nor the exception's text: both may hold traffic.
            frames = traceback.extract_tb(record.exc_info[2])
            entry["exception"] = record.exc_info[0].__name__
            entry["at"] = " < ".join(f"{frame.name}:{frame.lineno}" for frame in reversed(frames))
        self._log.info(**entry)


def _as_line(_logger: object, _level: str, text: Any) -> bytes:
    return f"{text}\n".encode()


def _as_text(_logger: object, _level: str, entry: Any) -> str:
    extras = "".join(f"  {name}={value}" for name, value in entry.items() if name not in ("level", "message", "time"))
    return printable(
        f"mcp-sidecar: {'' if entry['level'] == 'info' else entry['level'] + ': '}{entry['message']}{extras}"
    )


def send_logs_to(output: Output, mask: Callable[[str], str]) -> None:
    logging.basicConfig(handlers=[_Handler(output, mask)], level=logging.WARNING, force=True)
    logging.getLogger("mcp_sidecar").setLevel(logging.INFO)
    logging.captureWarnings(True)
