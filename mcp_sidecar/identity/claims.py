"""Reads a JWT's claims, without judging them."""

import base64
import json
from collections.abc import Sequence
from typing import Any

TENANT_CLAIMS = ("tenant_id", "tenant", "tid", "org_id", "organization_id")
SCOPES_CLAIMS = ("scope", "scp", "scopes", "roles")  # Entra gives a service roles where it gives a user scopes
# A token that a service got for itself may have no subject.
FALLBACK_SUBJECT_CLAIMS = ("sub", "client_id", "azp")


def read_claims(token: str) -> dict[str, Any] | None:
    """None if the token is not a JWT that can be read."""
    parts = token.split(".")
    if len(parts) != 3:
        return None
    try:
        header, claims = (json.loads(base64.urlsafe_b64decode(part + "==")) for part in parts[:2])
    except (ValueError, RecursionError):
        return None
    return claims if isinstance(header, dict) and isinstance(claims, dict) else None


def _lookup(claims: dict[str, Any], name: str) -> Any:
    """A claim's own name may hold dots, as a URL does; otherwise dots lead into nested claims."""
    if name in claims:
        return claims[name]
    for prefix, nested in claims.items():
        if isinstance(nested, dict) and name.startswith(prefix + "."):
            return _lookup(nested, name[len(prefix) + 1 :])
    return None


def first_text(claims: dict[str, Any], names: Sequence[str]) -> str | None:
    for name in names:
        value = _lookup(claims, name)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if type(value) in (str, int) and value != "":
            return str(value)
    return None


def first_scopes(claims: dict[str, Any], names: Sequence[str]) -> tuple[str, ...] | None:
    for name in names:
        value = _lookup(claims, name)
        if isinstance(value, str):
            return split_scopes(value)
        if isinstance(value, list):
            return tuple(scope for scope in value if isinstance(scope, str))
    return None


def split_scopes(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())
