"""Where a signal goes, read from the `OTEL_*` variables.

The exporter would read most of them itself, but it passes over a wrong value and then loses every batch.
No value stops the sidecar, since the variables are often meant for the server that it wraps. As the specification asks,
a value that cannot be used gets a warning.
"""

import logging
import math
import os
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_sidecar.settings import values

log = logging.getLogger(__name__)
Value = TypeVar("Value")

_DELAYS = {"traces": ("OTEL_BSP_SCHEDULE_DELAY", "5000"), "logs": ("OTEL_BLRP_SCHEDULE_DELAY", "1000")}
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_SHORTEST_CREDENTIAL = 6


@dataclass(frozen=True)
class Destination:
    signal: str  # traces or logs
    grpc: bool
    endpoint: str  # always with http:// or https://
    headers: dict[str, str] = field(repr=False)
    compression: str
    timeout: float
    delay: float
    ca_file: str | None
    certificate_file: str | None
    key_file: str | None

    def credentials(self) -> list[str]:
        """Whatever in the headers and the URL may be a secret, the longest first."""
        url = urlsplit(self.endpoint)
        texts = [*self.headers.values(), unquote(url.password or ""), *(value for _, value in parse_qsl(url.query))]
        words = {word for text in texts for word in text.split() if len(word) >= _SHORTEST_CREDENTIAL}
        return sorted(words, key=len, reverse=True)


class _UnusableError(Exception):
    """A variable that has no safe default is wrong."""


class Environment:
    def __init__(self) -> None:
        self._warnings: set[str] = set()

    def destination(self, signal: str) -> Destination | None:
        """None if the signal is not to be exported."""
        if not _required(_names(signal, "ENDPOINT"), str):
            return None
        if self.optional(("OTEL_SDK_DISABLED",), _true_or_false, "false") or not self._wants_otlp(signal):
            return None
        try:
            return self._destination(signal)
        except _UnusableError as error:
            self._warn(f"{error}; no {signal} are exported")
            return None

    def resource_attributes(self) -> dict[str, str]:
        attributes = self.optional(("OTEL_RESOURCE_ATTRIBUTES",), _pairs, "")
        if name := self.optional(("OTEL_SERVICE_NAME",), str, ""):
            attributes["service.name"] = name
        return attributes

    def optional(self, names: tuple[str, ...], parse: Callable[[str], Value], default: str) -> Value:
        """The first of these variables that is set and usable."""
        for name in names:
            if text := os.environ.get(name, "").strip():
                try:
                    return parse(text)
                except ValueError as error:
                    self._warn(f"{name}: {error}; it is ignored")
        return parse(default)

    def _wants_otlp(self, signal: str) -> bool:
        name = f"OTEL_{signal.upper()}_EXPORTER"
        exporters = {word.strip() for word in self.optional((name,), str.lower, "otlp").split(",")}
        if exporters - {"otlp", "none", ""}:
            effect = "the others are ignored" if "otlp" in exporters else f"no {signal} are exported"
            self._warn(f"{name}: otlp is the only exporter that the sidecar has; {effect}")
        return "otlp" in exporters

    def _destination(self, signal: str) -> Destination:
        protocol = self.optional(_names(signal, "PROTOCOL"), values.choice("http/protobuf", "grpc"), "http/protobuf")
        compressions = values.choice("none", "gzip", "deflate")
        key_file = _required(_names(signal, "CLIENT_KEY"), _file)
        delay_variable, default_delay = _DELAYS[signal]
        return Destination(
            signal=signal,
            grpc=protocol == "grpc",
            endpoint=self._grpc_endpoint(signal) if protocol == "grpc" else _http_endpoint(signal),
            headers=_required(_names(signal, "HEADERS"), _headers),
            compression=self.optional(_names(signal, "COMPRESSION"), compressions, "none"),
            timeout=self.optional(_names(signal, "TIMEOUT"), _timeout, "10000"),
            delay=self.optional((delay_variable,), _milliseconds, default_delay),
            ca_file=_required(_names(signal, "CERTIFICATE"), _ca_file),
            certificate_file=_required(
                _names(signal, "CLIENT_CERTIFICATE"), lambda text: _certificate_file(text, key_file)
            ),
            key_file=key_file,
        )

    def _grpc_endpoint(self, signal: str) -> str:
        insecure = self.optional(_names(signal, "INSECURE"), _true_or_false, "false")
        return _required(_names(signal, "ENDPOINT"), lambda text: _grpc_url(text, insecure))

    def _warn(self, message: str) -> None:
        """Both signals read the common variables, and one warning is enough."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)


def _names(signal: str, option: str) -> tuple[str, str]:
    """The signal's own variable, and then the common one."""
    return f"OTEL_EXPORTER_OTLP_{signal.upper()}_{option}", f"OTEL_EXPORTER_OTLP_{option}"


def _required(names: tuple[str, ...], parse: Callable[[str], Value]) -> Value:
    """For addresses, credentials and certificates. Ignoring a wrong one could send records to the wrong place."""
    name = next((name for name in names if os.environ.get(name, "").strip()), names[-1])
    try:
        return parse(os.environ.get(name, "").strip())
    except ValueError as error:
        raise _UnusableError(f"{name}: {error}") from None


def _http_endpoint(signal: str) -> str:
    own, common = _names(signal, "ENDPOINT")
    if _required((own,), str):
        return _required((own,), _url)
    return _below(_required((common,), _url), f"/v1/{signal}")


def _true_or_false(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("expected true or false")
    return text.lower() == "true"


def _url(text: str) -> str:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in text:
            return url.geturl()
    except ValueError:
        pass
    raise ValueError("expected an http(s) URL, such as http://localhost:4318")


def _grpc_url(text: str, insecure: bool) -> str:
    url = urlsplit(_url(text if "://" in text else f"{'http' if insecure else 'https'}://{text}"))
    if url.path.strip("/") or url.query or url.username:
        raise ValueError("a gRPC endpoint is only a host and a port; for OTLP over HTTP, use protocol http/protobuf")
    return f"{url.scheme}://{url.netloc}"


def _below(base: str, path: str) -> str:
    url = urlsplit(base)
    # People often paste the traces URL here, which would send to /v1/traces/v1/traces.
    return url._replace(path=url.path.rstrip("/").removesuffix("/v1/traces") + path).geturl()


def _pairs(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(key.strip() and equals for key, equals, _ in pairs):
        # The text is left out, because headers hold credentials.
        raise ValueError("expected key=value pairs with commas between; write a comma in a value as %2C")
    return {unquote(key).strip(): unquote(value).strip() for key, _, value in pairs}


def _headers(text: str) -> dict[str, str]:
    headers = {name.lower(): value for name, value in _pairs(text).items()}
    if not all(
        _HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable() for name, text in headers.items()
    ):
        raise ValueError("expected name=value pairs in printable ASCII, such as authorization=Bearer%20TOKEN")
    return headers


def _milliseconds(text: str) -> float:
    try:
        if 0 <= (number := float(text)) < math.inf:
            return number / 1000
    except ValueError:
        pass
    raise ValueError("expected a number of milliseconds, such as 5000")


def _timeout(text: str) -> float:
    """The standard says milliseconds, but Python's SDK reads seconds, and a pod's containers often share variables."""
    seconds = _milliseconds(text)
    if not seconds:
        raise ValueError("an export needs a deadline; use a number of milliseconds above zero")
    return seconds * 1000 if seconds < 0.1 else seconds


def _file(text: str) -> str | None:
    return str(values.existing_file(text)) if text else None


def _ca_file(text: str) -> str | None:
    if path := _file(text):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError:
            raise ValueError(f"cannot read certificates from {path}; it must be a PEM file") from None
    return path


def _certificate_file(text: str, key_file: str | None) -> str | None:
    if path := _file(text):
        try:
            # The empty password keeps OpenSSL from asking for one on the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(path, key_file, password="")
        except OSError:
            raise ValueError(f"{path} must be a PEM certificate, with its unencrypted key in ..._CLIENT_KEY") from None
    elif key_file:
        raise ValueError("a client key is set, so this must name its certificate")
    return path
