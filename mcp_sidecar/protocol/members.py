"""The members of a JSON object, for callers that must see each key as it comes, repeats included."""

from collections.abc import Callable

import msgspec
from msgspec import Raw


class _Key(str):
    """A key of this type makes msgspec call its hook for each one."""


def checked_members(value: Raw | bytes, most: int, check: Callable[[str], None] | None = None) -> dict[str, Raw]:
    """The values are skipped over, and not built. Raises ValueError at the first member too many, as `check` may."""
    count = 0

    def admit(_: type, key: str) -> _Key:
        nonlocal count
        count += 1
        if count > most:
            raise ValueError(f"it has more than {most} members")
        if check:
            check(key)
        return _Key(key)

    members = msgspec.json.decode(value, type=dict[_Key, Raw], dec_hook=admit)
    return {str(key): member for key, member in members.items()}
