"""structlog, without rich. It imports rich for tracebacks that we never show, which costs 7 MB and 50 ms."""

import sys

__all__ = ["structlog"]

# None in sys.modules makes an import fail, and structlog goes on without.
_is_unimported = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
try:
    import structlog
finally:
    if _is_unimported:
        del sys.modules["rich"]
