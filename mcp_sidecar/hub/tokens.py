"""Who may append, and for which server."""

import hmac
import re
from typing import NamedTuple

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.net.host_guard import is_loopback
from mcp_sidecar.settings import Settings

_PADDED_BASE64 = re.compile(r"(?:[\w+/-]{4}){5,}[\w+/-]{3}=")  # of 16 bytes or more


class Grant(NamedTuple):
    token: bytes
    server: str | None  # None for any


class Tokens:
    def __init__(self, settings: Settings) -> None:
        self._grants = list(map(_grant, settings.hub_token))
        if not self._grants and not is_loopback(settings.listen.host):
            raise UsageError(
                f"--listen {settings.listen} would be open to the network: set --hub-token, or use loopback"
            )
        if settings.console_token and self.grants_of(f"Bearer {settings.console_token}"):
            raise UsageError("--hub-token equals --console-token, so every sidecar could read: make them differ")

    @property
    def are_required(self) -> bool:
        return bool(self._grants)

    def grants_of(self, authorization: str) -> list[Grant]:
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""
        return [grant for grant in self._grants if hmac.compare_digest(grant.token, given)]


def _grant(text: str) -> Grant:
    """Base64 may end in `=`, and has none elsewhere."""
    server, _, token = text.partition("=")
    if not token.strip("="):
        # `shop=$TOKEN` with the variable unset would otherwise be a token for every server, and easy to guess.
        if not text or (text == f"{server}=" and not _PADDED_BASE64.fullmatch(text)):
            raise UsageError("--hub-token: the token is empty, or the one in SERVER=TOKEN is; is a variable unset?")
        return Grant(text.encode(errors="surrogateescape"), None)
    if not server.strip():
        raise UsageError("--hub-token: expected TOKEN, or SERVER=TOKEN")
    return Grant(token.strip().encode(errors="surrogateescape"), server.strip())
