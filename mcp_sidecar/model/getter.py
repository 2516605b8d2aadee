"""Reads many fields of an event at once."""

from collections.abc import Callable, Iterable
from typing import Any

from mcp_sidecar.model.event import Event


def getter_of(fields: Iterable[str]) -> Callable[[Event], tuple[Any, ...]]:
    """Like `operator.attrgetter`, in a third of the time.

    C code, compiled modules included, looks a field up by its name each time. The interpreter remembers where it is.
    """
    names = list(fields)
    if unknown := set(names).difference(Event.__struct_fields__):
        raise ValueError(f"an event has no {unknown}")
    getter: Callable[[Event], tuple[Any, ...]] = eval(f"lambda event: ({''.join(f'event.{name},' for name in names)})")
    return getter
