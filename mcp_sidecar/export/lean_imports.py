"""Libraries without their optional parts, which would take megabytes for things that we never ask of them."""

import contextlib
import sys
from collections.abc import Iterator

__all__ = ["structlog", "without"]


@contextlib.contextmanager
def without(*modules: str) -> Iterator[None]:
    """Makes these modules fail to import for a moment, so that a library goes on as if they were not installed."""
    hidden = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


with without("rich"):  # for tracebacks
    import structlog
