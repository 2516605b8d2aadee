"""The demo's tokens, and the refusal of a rollback to a token that may only read.

This only gives the sidecar something to observe, and protects nothing: signatures are not checked, and a caller
without a token may do anything.
"""

import secrets
import time

import jwt
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

READ = "incidents:read"
WRITE = "incidents:write"


def issue_token(tenant: str, subject: str, scopes: tuple[str, ...]) -> str:
    claims = {"sub": subject, "tenant_id": tenant, "scope": " ".join(scopes), "exp": int(time.time()) + 3600}
    return jwt.encode(claims, secrets.token_bytes(32), algorithm="HS256")


def _may_write(authorization: str) -> bool:
    try:
        claims = jwt.decode(authorization.removeprefix("Bearer "), options={"verify_signature": False})
    except jwt.InvalidTokenError:
        return False
    return WRITE in str(claims.get("scope")).split()


def guard_rollbacks(app: ASGIApp) -> ASGIApp:
    """Decides by `Mcp-Name`, as a gateway would."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        token = headers.get("authorization")
        if headers.get("mcp-name") == "rollback_deploy" and token and not _may_write(token):
            challenge = {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{WRITE}"'}
            await JSONResponse({"error": "insufficient_scope"}, 403, challenge)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded
