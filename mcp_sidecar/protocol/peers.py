"""What clients and servers say about themselves."""

import functools
from collections.abc import Callable
from typing import Final, TypeVar

from msgspec import Raw

from mcp_sidecar.protocol.messages import read_value, text

TASKS_EXTENSION: Final = "extensions.io.modelcontextprotocol/tasks"
_MAX_DESCRIPTION_BYTES: Final = 4096
_MAX_TEXT: Final = 256
_MAX_CAPABILITIES: Final = 32

Value = TypeVar("Value")


def _remembered(read: Callable[[Raw], Value]) -> Callable[[Raw], Value]:
    """Stateless peers repeat the same few bytes in every message."""
    cached = functools.lru_cache(maxsize=256)(lambda data: read(Raw(data)))
    return lambda raw: cached(bytes(raw)) if len(raw) <= _MAX_DESCRIPTION_BYTES else read(raw)


def _short(value: object) -> str | None:
    # Left out, not cut: cutting before redaction could leave half a secret that no pattern knows.
    return text(value) if len(text(value) or "") <= _MAX_TEXT else None


@_remembered
def name_and_version(info: Raw) -> tuple[str | None, str | None]:
    value = read_value(info)
    return (_short(value.get("name")), _short(value.get("version"))) if type(value) is dict else (None, None)


@_remembered
def capability_names(capabilities: Raw) -> tuple[str, ...] | None:
    """Dotted names, two levels deep, such as `elicitation` and `elicitation.form`. None where none were declared."""
    value = read_value(capabilities)
    if type(value) is not dict:
        return None
    names = [name for name, options in value.items() if options is not None and name != "extensions"]
    for name, options in value.items():
        if type(options) is dict:
            names += (f"{name}.{option}" for option, given in options.items() if given not in (None, False))
    return tuple(sorted(filter(_short, names[:_MAX_CAPABILITIES])))
