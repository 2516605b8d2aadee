"""OTLP over HTTP. The exporter is asked to send an empty batch, and its session puts our request in its place."""

import contextlib
import zlib
from typing import Any

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from mcp_sidecar.export.otlp.environment import Destination
from mcp_sidecar.export.otlp.sender import NO_REQUEST, ExportError, not_served

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_RETRYABLE_STATUSES = (429, 502, 503, 504)  # as the OTLP specification lists them


class _Session(requests.Session):
    body = b""
    last_answer: requests.Response | str = NO_REQUEST

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options["data"] = self.body
        try:
            response = self.last_answer = super().request(*arguments, **options)
        except Exception as error:
            self.last_answer = _root_cause(error)
            raise
        return response

    def read_environment_once(self, url: str) -> None:
        """Otherwise each request searches every variable for a proxy, holding the GIL. A pod can have thousands."""
        found = self.merge_environment_settings(url, {}, None, self.verify, None)
        self.proxies = found["proxies"]
        self.verify = found["verify"]
        self.trust_env = False


class HttpSender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._session = _Session()
        self._exporter = _exporter_of(destination.signal)(
            endpoint=destination.endpoint,
            certificate_file=destination.ca_file,
            client_key_file=destination.key_file,
            client_certificate_file=destination.certificate_file,
            headers=destination.headers,
            timeout=destination.timeout,
            compression=Compression(destination.compression),
            session=self._session,
        )
        self._session.read_environment_once(destination.endpoint)

    def send(self, request: bytes) -> bytes:
        window_bits = _WINDOW_BITS.get(self._destination.compression)
        self._session.body = zlib.compress(request, zlib.Z_BEST_SPEED, window_bits) if window_bits else request
        self._exporter.export([])
        self._session.body = b""
        answer = self._session.last_answer
        self._session.last_answer = NO_REQUEST
        if isinstance(answer, str):
            raise ExportError(answer)
        # The exporter's own result is no use here, since it reports a redirect as a success.
        if answer.status_code >= 300:
            cause = f"HTTP {answer.status_code}"
            if answer.status_code == 404:
                cause += f"; check the path, or {not_served(self._destination.signal)}"
            if reason := _stated_reason(answer):
                cause += f"; it says: {reason}"
            raise ExportError(cause, _retry_after(answer))
        return answer.content


def _exporter_of(signal: str) -> Any:
    if signal == "traces":
        return OTLPSpanExporter
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter

    return OTLPLogExporter


def _stated_reason(answer: requests.Response) -> str:
    """A collector explains itself in a `Status` message. A gateway in front of it may use JSON or text."""
    if "protobuf" in answer.headers.get("Content-Type", ""):
        with contextlib.suppress(DecodeError):
            return str(Status.FromString(answer.content).message)
    return answer.content.decode(errors="replace").strip()


def _retry_after(answer: requests.Response) -> float | None:
    if answer.status_code in _RETRYABLE_STATUSES and "Retry-After" in answer.headers:
        with contextlib.suppress(InvalidHeader):
            return Retry().parse_retry_after(answer.headers["Retry-After"])
    return None


def _root_cause(error: BaseException) -> str:
    """The outer errors repeat the URL, whose query may hold a key."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"{type(error).__name__}: {error}"
