"""Keeps credentials, and whatever a terminal or an XML parser would act on, out of what `check` writes."""

import os
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mcp_sidecar.check.client import Target
from mcp_sidecar.check.http_channel import Endpoint
from mcp_sidecar.export.terminal import printable
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.echoes import DISTINCTIVE, echoes_of
from mcp_sidecar.redaction.scanner import MARKERS, Scanner
from mcp_sidecar.redaction.stream import secrets_in_environment
from mcp_sidecar.redaction.urls import secrets_in_path
from mcp_sidecar.settings import Settings

_MAX_LINE_BYTES = 400
_MAX_LINES = 50


def secrets_in(target: Target, *tokens: str | None) -> set[str]:
    found = {token for token in tokens if token}
    if not isinstance(target, Endpoint):
        return found | set(secrets_in_environment(os.environ, target))
    found.update(secrets_in_path(urlsplit(target.url).path))
    found.update(value for _, value in parse_qsl(urlsplit(target.url).query))
    return found | {form for value in target.headers.values() for form in (value, value.rpartition(" ")[2])}


class Masker:
    """`secrets` may grow while this is in use."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets
        self._scanner = Scanner(Settings(), Health())

    def line(self, text: str) -> str:
        masked = self._scanner.mask(text, _MAX_LINE_BYTES, echoes_of(tuple(self._secrets)))
        return printable(" ".join(masked.split()))

    def lines(self, texts: Sequence[str]) -> tuple[str, ...]:
        rest = [f"and {len(texts) - _MAX_LINES} more"] if len(texts) > _MAX_LINES else []
        return (*map(self.line, texts[:_MAX_LINES]), *rest)


def without_secrets(value: Any, secrets: Iterable[str]) -> Any:
    """For a definition that is saved. Only known secrets are masked: a pattern could hide a change."""
    if isinstance(value, dict):
        return {key: without_secrets(member, secrets) for key, member in value.items()}
    if isinstance(value, list):
        return [without_secrets(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in sorted(secrets):
            if len(secret) >= DISTINCTIVE:
                value = value.replace(secret, MARKERS["credential"])
    return value
