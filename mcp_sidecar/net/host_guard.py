"""The defence against DNS rebinding, for the places where we are the HTTP server ourselves."""

import ipaddress
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit


def host_name(authority: str) -> str:
    """The lower-case name in `host[:port]`, or nothing if it is malformed."""
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def ip_literal(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = ip_literal(name)
    return address.is_loopback if address else name == "localhost"


class HostNames:
    """Names as operators give them: `mcp.example.com`, with any port or scheme ignored, or a glob."""

    def __init__(self, names: Iterable[str]) -> None:
        self._patterns = [host_name(name.rpartition("://")[2]) for name in names]

    def __contains__(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)


class HostGuard:
    def __init__(self, allowed_hosts: Iterable[str]) -> None:
        self._allowed = HostNames(allowed_hosts)

    def refusal(self, host: str | None, origin: str | None) -> str | None:
        """Why a request with these headers is refused, or None if it may pass."""
        if not self._accepts(host or ""):
            return "This Host is not allowed. Name it with --allowed-host."
        if origin is not None and not self._accepts(origin.partition("://")[2]):
            return "This Origin is not allowed. Name its host with --allowed-host."
        return None

    def _accepts(self, authority: str) -> bool:
        name = host_name(authority)
        return bool(name) and (is_loopback(name) or name in self._allowed)
