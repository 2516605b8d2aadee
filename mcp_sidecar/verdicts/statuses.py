"""What the HTTP status of the MCP server's own reply proves."""

import re

from mcp_sidecar.verdicts.records import HttpReply

_BY_STATUS = {
    401: "unauthenticated",
    402: "forbidden",
    408: "timeout",
    413: "too_large",
    421: "host_rejected",
    429: "rate_limited",
    431: "too_large",
    502: "upstream_reset",
    503: "http_503",
    504: "timeout",
}
ABOUT_VERSION = re.compile(r"unsupported (?:mcp[- ])?protocol[- ]version", re.IGNORECASE)
_ABOUT_HOST = re.compile(r"\b(?:host|origin)\b", re.IGNORECASE)
_ABOUT_SESSION = re.compile(r"session|not initialized", re.IGNORECASE)
_SCOPE = re.compile(r'(?:^|[\s,])scope ?= ?(?:"([^"]*)"|([^\s,"]+))', re.IGNORECASE)
_MAX_CHALLENGE = 2000
_MAX_SCOPES = 16
WORDS_LOOKED_AT = 500


def is_about_host(status: int, words: str) -> bool:
    return status == 421 or (status == 403 and bool(_ABOUT_HOST.search(words[:WORDS_LOOKED_AT])))


def reason_for_status(http: HttpReply, body_text: str | None) -> str | None:
    """For an HTTP error that brought no JSON-RPC error, or one whose code says nothing. None below 300."""
    status = http.status or 200
    if status < 300:
        return None
    words = (body_text or "")[:WORDS_LOOKED_AT]
    if reason := decisive_status(http, words):
        return reason
    if status < 400:
        return "redirected"
    if status >= 500:
        return "internal_error"
    if ABOUT_VERSION.search(words):
        return "unsupported_version"
    if http.has_session and (status in (404, 410) or _ABOUT_SESSION.search(words)):
        return "session_expired"
    return "wrong_endpoint" if status in (404, 405) else "invalid_request"


def decisive_status(http: HttpReply, words: str) -> str | None:
    """The reason, where the status settles it whatever the body says."""
    if http.status != 403:
        return _BY_STATUS.get(http.status or 0)
    if "insufficient_scope" in (http.challenge or "") + words:
        return "insufficient_scope"
    return "host_rejected" if is_about_host(403, words) else "forbidden"


def required_scopes(challenge: str | None) -> tuple[str, ...] | None:
    """The scopes that a `WWW-Authenticate` challenge asks for (RFC 6750, section 3)."""
    match = _SCOPE.search((challenge or "")[:_MAX_CHALLENGE])
    return tuple((match[1] or match[2] or "").split()[:_MAX_SCOPES]) or None if match else None


def reason_for_challenge(challenge: str) -> str:
    return "insufficient_scope" if "insufficient_scope" in challenge[:_MAX_CHALLENGE] else "unauthenticated"
