"""Values as people type them: addresses, sizes and durations. Each parser raises ValueError with the remedy."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-zA-Z]*)\s*")
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def bind_host(self) -> str | None:
        """For asyncio, which takes `::` to mean IPv6 alone."""
        return None if self.host == "::" else self.host

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Upstream:
    address: Address
    tls: bool = False
    path: str = ""  # names the endpoint; it is never prefixed to a request
    socket: str | None = None

    @property
    def authority(self) -> str:
        return str(self.address).removesuffix(":443" if self.tls else ":80")

    def __str__(self) -> str:
        return f"unix:{self.socket}" if self.socket else f"http{'s' * self.tls}://{self.authority}{self.path}"


def address(text: str) -> Address:
    host, _, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise ValueError("expected PORT or HOST:PORT, such as 127.0.0.1:8080")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def ip_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.strip().strip("[]")))
    except ValueError:
        raise ValueError("expected an IPv4 or IPv6 address") from None


def address_or_off(text: str) -> Address | None:
    return None if text.strip().lower() in ("off", "false") else address(text)


def upstream(text: str) -> Upstream:
    text = text.strip()
    if text.startswith(("unix:", "/")):
        return Upstream(Address("localhost", 80), socket=unquote(text.removeprefix("unix:").removeprefix("//")))
    if re.match(r":?\d+(/|$)", text):
        text = f"127.0.0.1:{text.removeprefix(':')}"
    expected = "expected a port, HOST:PORT, an http(s) URL or unix:PATH"
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        port = url.port
    except ValueError:
        raise ValueError(expected) from None
    if url.scheme not in ("http", "https") or not url.hostname or " " in url.hostname or port == 0:
        raise ValueError(expected)
    if url.username or url.password or url.query:
        raise ValueError("credentials and queries are the client's to send: leave them out of the URL")
    tls = url.scheme == "https"
    return Upstream(Address(url.hostname, port or (443 if tls else 80)), tls, url.path)


def http_url(text: str) -> str:
    """The base URL of a service, from a port, HOST:PORT or a URL."""
    expected = "expected a port, HOST:PORT or an http(s) URL, without credentials or a query"
    try:
        parsed = upstream(text)
    except ValueError:
        raise ValueError(expected) from None
    if parsed.socket:
        raise ValueError(expected)
    return str(parsed).rstrip("/")


def _quantity(text: str, units: dict[str, float] | dict[str, int], example: str) -> float:
    match = _QUANTITY.fullmatch(text)
    if match is None or match[2].lower() not in units or not float(match[1]):
        raise ValueError(f"expected {example}, above zero")
    return float(match[1]) * units[match[2].lower()]


def seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "a duration such as 500ms, 30s, 5m, 1h or 30d")


def size(text: str) -> int:
    return int(_quantity(text, _BYTES, "a size such as 64KiB or 32MiB"))


def count(text: str) -> int:
    digits = re.sub(r"[_,](?=\d{3}\b)", "", text.strip())
    if not digits.isdecimal() or not int(digits):
        raise ValueError("expected a whole number above zero")
    return int(digits)


def path(text: str) -> Path:
    return Path(text).expanduser()


def existing_file(text: str) -> Path:
    if not path(text).is_file():
        raise ValueError(f"there is no file {text}")
    return path(text)


def choice(*options: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        word = text.strip().lower()
        word = {"true": "on", "false": "off"}.get(word, word)
        if word not in options:
            raise ValueError(f"expected one of {', '.join(options)}")
        return word

    return parse


def switch(text: str) -> bool:
    return choice("on", "off")(text) == "on"


def pair(parse_key: Callable[[str], str], parse_value: Callable[[str], str]) -> Callable[[str], tuple[str, str]]:
    def parse(text: str) -> tuple[str, str]:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise ValueError("expected NAME=VALUE")
        return parse_key(key.strip()), parse_value(value)

    return parse
