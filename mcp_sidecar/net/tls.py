"""TLS for the listener and for the upstream."""

import ssl

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings


def listener_tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        if settings.tls_key:
            raise UsageError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password=b"")
    except OSError:
        raise UsageError("--tls-cert and --tls-key must be a PEM certificate and its unencrypted key") from None
    return context


def upstream_tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.upstream and settings.upstream.tls):
        return None
    try:
        return ssl.create_default_context(cafile=settings.upstream_ca)
    except OSError:
        raise UsageError("--upstream-ca must be a file of PEM certificates") from None
