"""Stand-ins for ids that can act as bearer tokens."""

import hashlib


def ref_of(secret_id: str) -> str:
    """The `session_ref` or `task_ref` of an id. Unkeyed, so that whoever holds the id can find its events."""
    return hashlib.sha256(secret_id.encode(errors="replace")).hexdigest()[:16]
