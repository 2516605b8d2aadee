"""OTLP over HTTP. The exporter is asked to send an empty batch, and its session puts our request in its place."""

import zlib
from typing import Any

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from mcp_sidecar.export.otlp.courier import ExportError, not_served
from mcp_sidecar.export.otlp.environment import Destination

_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}


class _Session(requests.Session):
    body = b""
    last_answer: requests.Response | str = "no request was made"

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options["data"] = self.body
        try:
            response = self.last_answer = super().request(*arguments, **options)
        except Exception as error:
            self.last_answer = _root_cause(error)
            raise
        return response

    def read_environment_once(self, url: str) -> None:
        """Or each request would search every variable for a proxy, holding the GIL; a pod can have thousands."""
        found = self.merge_environment_settings(url, {}, None, self.verify, None)
        self.proxies, self.verify, self.trust_env = found["proxies"], found["verify"], False


class HttpCourier:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._session = _Session()
        self._exporter = (OTLPSpanExporter if destination.signal == "traces" else OTLPLogExporter)(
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
        answer, self._session.last_answer = self._session.last_answer, _Session.last_answer
        if isinstance(answer, str):
            raise ExportError(answer)
        # Not the exporter's own verdict, which takes a redirect for a delivery.
        if answer.status_code >= 300:
            remedy = f"; check the path, or {not_served(self._destination.signal)}" * (answer.status_code == 404)
            raise ExportError(f"HTTP {answer.status_code}{remedy}")
        return answer.content


def _root_cause(error: BaseException) -> str:
    """The outer errors repeat the URL, whose query may hold a key."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return f"{type(error).__name__}: {error}"
