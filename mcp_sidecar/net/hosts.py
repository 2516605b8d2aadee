"""Host passes unchanged unless the server could not accept it, and the server's own address stays inside."""

import functools
import re
from collections.abc import Iterable
from typing import Final
from urllib.parse import urlsplit

from mcp_sidecar.net.host_guard import HostNames, host_name, ip_literal, is_loopback
from mcp_sidecar.settings.values import Upstream

_ABSOLUTE_URL: Final = re.compile(rb"(?:https?:)?//([^/?#\s]*)", re.IGNORECASE)
_ENDPOINT_LINE: Final = re.compile(rb"((?:\xef\xbb\xbf)?data: ?)(https?://[^/?#\s]*)(?=/)")
_MAX_ENDPOINT_LINE: Final = 1024
# From a container, the last two are the developer's own machine, where servers expect to be called localhost.
_THIS_MACHINE: Final = ("0.0.0.0", "::", "host.docker.internal", "host.containers.internal")


def _is_this_host(name: str) -> bool:
    return is_loopback(name) or name in _THIS_MACHINE


class HostRule:
    def __init__(self, upstream: Upstream, rewrite: Iterable[str], upstream_ip: str | None = None) -> None:
        self._upstream_ip = upstream_ip
        self._upstream = upstream
        self._rewrite = HostNames(rewrite)
        self._is_remote = not _is_this_host(upstream.address.host)
        self.for_upstream = functools.lru_cache(maxsize=64)(self._for_upstream)

    def _for_upstream(self, host: bytes) -> bytes:
        name = host_name(host.decode("latin-1"))
        names_us = name == "localhost" or ip_literal(name) is not None
        is_replaced = not host or name in self._rewrite or (self._is_remote and names_us)
        return self._upstream.authority.encode("idna") if is_replaced else host

    def inner_part(self, url: bytes) -> bytes | None:
        """What follows the authority, if the URL names the upstream by host and port, whatever its scheme."""
        found = _ABSOLUTE_URL.match(url)
        if found is None:
            return None
        try:
            named = urlsplit("//" + found[1].decode("latin-1"))
            name = named.hostname or ""
            port = named.port
        except ValueError:
            return None
        own = self._upstream.address
        same_host = name in (own.host, self._upstream_ip) or (not self._is_remote and _is_this_host(name))
        same_port = port == own.port or (port is None and own.port in (80, 443))
        return url[found.end() :] if same_host and same_port else None


class EndpointRewriter:
    """The first event of a 2024-11-05 stream says where to POST. If it names the upstream, clients would go around us.

    Only a line that may yet turn out to be such a URL is held back.
    """

    def __init__(self, rule: HostRule) -> None:
        self._rule = rule
        self._held = b""
        self._in_line = False
        self.is_done = False

    def feed(self, chunk: bytes) -> bytes:
        lines = (self._held + chunk).splitlines(keepends=True)
        self._held = b""
        for index, line in enumerate(lines):
            is_whole = line.endswith((b"\n", b"\r"))
            was_in_line = self._in_line
            self._in_line = not is_whole
            if was_in_line:
                continue
            if found := _ENDPOINT_LINE.match(line):
                if self._rule.inner_part(found[2]) is not None:
                    lines[index] = found[1] + line[found.end() :]
            elif not is_whole and _may_become_url(line):
                self._held = lines.pop()
                self._in_line = False
                break
            if line.removeprefix(b"\xef\xbb\xbf").startswith(b"data:"):
                self.is_done = True
                break
        return b"".join(lines)

    def flush(self) -> bytes:
        held = self._held
        self._held = b""
        return held


def _may_become_url(start: bytes) -> bool:
    forms = [mark + form for mark in (b"", b"\xef\xbb\xbf") for form in (b"data: http", b"data:http")]
    return len(start) < _MAX_ENDPOINT_LINE and any(form.startswith(start) or start.startswith(form) for form in forms)
