"""Every check, in the order in which they run. Those that judge all the traffic, or restart the server, come late."""

import difflib
from collections.abc import Iterable

from mcp_sidecar.check.checks import (
    authorization,
    baseline,
    capabilities,
    errors,
    observability,
    primitives,
    tasks,
    transport,
    version,
)
from mcp_sidecar.model.errors import UsageError

DIMENSIONS = (
    *("version", "capabilities", "extensions", "primitives", "errors"),
    *("tasks", "transport", "authorization", "observability", "contract"),
)

CHECKS = (
    version.agreed,
    capabilities.server,
    capabilities.client,
    capabilities.unknown_extension,
    capabilities.without_extension,
    capabilities.missing,
    primitives.schemas,
    primitives.results,
    primitives.bad_arguments,
    primitives.filtered_lists,
    errors.unknown_method,
    errors.bad_input,
    errors.denial,
    errors.unavailable,
    errors.unknown_outcome,
    tasks.transitions,
    tasks.idempotency,
    transport.headers,
    transport.origin,
    transport.single_effect,
    transport.cancellation,
    transport.disconnect,
    observability.chain,
    version.unsupported,
    version.no_work,
    primitives.stable_lists,
    authorization.invalid_token,
    authorization.metadata,
    authorization.issuer,
    authorization.iss,
    baseline.unbroken,
    errors.codes,
    transport.stdout,
    tasks.restart,
)


def named(flag: str, texts: Iterable[str]) -> set[str]:
    """The ids meant by the names of checks and dimensions, which may be separated by commas."""
    ids = [check.id for check in CHECKS]
    chosen = set[str]()
    for name in (part.strip().lower() for text in texts for part in text.split(",") if part.strip()):
        if name not in (*ids, *DIMENSIONS):
            (near,) = difflib.get_close_matches(name, (*ids, *DIMENSIONS), n=1, cutoff=0)
            raise UsageError(f"{flag}: there is no check {name}; did you mean {near}?")
        chosen.update(id for id in ids if name in (id, id.partition(".")[0]))
    return chosen
