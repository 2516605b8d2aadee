"""Where a signal goes, read from the `OTEL_*` variables.

The exporter would read most of them itself, but it passes over a wrong value and then loses every batch.
"""

import math
import os
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import values

Value = TypeVar("Value")

_DELAYS = {"traces": ("OTEL_BSP_SCHEDULE_DELAY", "5000"), "logs": ("OTEL_BLRP_SCHEDULE_DELAY", "1000")}
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)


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


def destination_of(signal: str) -> Destination | None:
    """None if the signal is not to be exported."""

    def names(option: str) -> tuple[str, str]:
        return f"OTEL_EXPORTER_OTLP_{signal.upper()}_{option}", f"OTEL_EXPORTER_OTLP_{option}"

    if not _read(names("ENDPOINT"), str, "") or _read(("OTEL_SDK_DISABLED",), _true_or_false, "false"):
        return None
    if _read((f"OTEL_{signal.upper()}_EXPORTER",), values.choice("otlp", "none"), "otlp") == "none":
        return None

    grpc = _read(names("PROTOCOL"), values.choice("http/protobuf", "grpc"), "http/protobuf") == "grpc"
    if grpc:
        insecure = _read(names("INSECURE"), _true_or_false, "false")
        endpoint = _read(names("ENDPOINT"), lambda text: _grpc_url(text, insecure), "")
    else:
        endpoint = _read(names("ENDPOINT"), _url, "")
        if not _read(names("ENDPOINT")[:1], str, ""):
            endpoint = _below(endpoint, f"/v1/{signal}")
    key_file = _read(names("CLIENT_KEY"), _file, "")
    delay_variable, default_delay = _DELAYS[signal]
    return Destination(
        signal=signal,
        grpc=grpc,
        endpoint=endpoint,
        headers=_read(names("HEADERS"), _headers, ""),
        compression=_read(names("COMPRESSION"), values.choice("none", "gzip", "deflate"), "none"),
        timeout=_read(names("TIMEOUT"), _timeout, "10000"),
        delay=_read((delay_variable,), _milliseconds, default_delay),
        ca_file=_read(names("CERTIFICATE"), _ca_file, ""),
        certificate_file=_read(names("CLIENT_CERTIFICATE"), lambda text: _certificate_file(text, key_file), ""),
        key_file=key_file,
    )


def resource_attributes() -> dict[str, str]:
    named = {"service.name": name} if (name := _read(("OTEL_SERVICE_NAME",), str, "")) else {}
    return _read(("OTEL_RESOURCE_ATTRIBUTES",), _pairs, "") | named


def _read(names: tuple[str, ...], parse: Callable[[str], Value], default: str) -> Value:
    """The first of these variables that is set and not blank."""
    name = next((name for name in names if os.environ.get(name, "").strip()), names[-1])
    try:
        return parse(os.environ.get(name, "").strip() or default)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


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
