"""What clients and servers say about themselves."""

import functools
from collections.abc import Callable
from typing import Final, Generic, TypeVar

from msgspec import Raw

from mcp_sidecar.protocol.messages import read_value, text

TASKS_EXTENSION: Final = "extensions.io.modelcontextprotocol/tasks"
_MAX_DESCRIPTION_BYTES: Final = 4096
_MAX_TEXT: Final = 256
_MAX_CAPABILITIES: Final = 32

Value = TypeVar("Value")


class _Remembered(Generic[Value]):
    """Stateless peers repeat the same few bytes in every message."""

    def __init__(self, read: Callable[[Raw], Value]) -> None:
        self._read = read
        self._last_raw = Raw()
        self._last_value = read(self._last_raw)
        self._cached = functools.lru_cache(maxsize=256)(lambda data: read(Raw(data)))

    def read(self, raw: Raw) -> Value:
        if raw != self._last_raw:
            if len(raw) > _MAX_DESCRIPTION_BYTES:
                return self._read(raw)
            self._last_value = self._cached(bytes(raw))
            self._last_raw = raw.copy()
        return self._last_value


def _short(value: object) -> str | None:
    # Left out, not cut: cutting before redaction could leave half a secret that no pattern knows.
    return text(value) if len(text(value) or "") <= _MAX_TEXT else None


def _name_and_version(info: Raw) -> tuple[str | None, str | None]:
    value = read_value(info)
    return (_short(value.get("name")), _short(value.get("version"))) if type(value) is dict else (None, None)


def _capability_names(capabilities: Raw) -> tuple[str, ...] | None:
    value = read_value(capabilities)
    if type(value) is not dict:
        return None
    names = [name for name, options in value.items() if options is not None and name != "extensions"]
    for name, options in value.items():
        if type(options) is dict:
            names += (f"{name}.{option}" for option, given in options.items() if given not in (None, False))
    return tuple(sorted(filter(_short, names[:_MAX_CAPABILITIES])))


_names_and_versions: Final = _Remembered(_name_and_version)
_capabilities: Final = _Remembered(_capability_names)


def name_and_version(info: Raw) -> tuple[str | None, str | None]:
    return _names_and_versions.read(info)


def capability_names(capabilities: Raw) -> tuple[str, ...] | None:
    """Dotted names, two levels deep, such as `elicitation` and `elicitation.form`. None where none were declared."""
    return _capabilities.read(capabilities)
