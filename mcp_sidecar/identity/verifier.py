"""Verifies JWTs against a JWKS that is fetched in the background. Imported only when there is one."""

import asyncio
import contextlib
import json
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mcp_sidecar.model.health import Health
from mcp_sidecar.model.lean_imports import deferring
from mcp_sidecar.net.spawn import server_environment

with deferring("cryptography.x509"):  # PyJWT reads certificates only to refuse them as HMAC keys
    import jwt

log = logging.getLogger(__name__)

REFRESH_SECONDS = 300.0
# The least time between two fetches, so that tokens with invented key ids cannot make us flood the issuer.
PAUSE_SECONDS = 5.0
_FIRST_FETCH_SECONDS = 2.0
_FETCH_PROGRAM = Path(__file__).with_name("fetch_jwks.py")
_CLOCK_SKEW_SECONDS = 60
_MOST_KEYS_TRIED = 4
# No HMAC: a published key is no secret, so anyone could sign with it.
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512", "ES256K"),
    "OKP": ("EdDSA",),
}
# Microsoft Entra has one issuer for each tenant, and writes them all as one with this in place of the `tid` claim.
_ANY_TENANT = "{tenantid}"


class _SigningKey(NamedTuple):
    jwk: jwt.PyJWK
    algorithms: list[str]
    issuer: str | None  # Entra says for which issuers each key may sign


class Verifier:
    def __init__(self, url: str, issuer: str, audience: str, health: Health, keys_changed: Callable[[], None]) -> None:
        self._url = url
        self._issuer = issuer
        self._audience = audience
        self._health = health
        self._keys_changed = keys_changed
        self._published: object = None
        self._keys: list[_SigningKey] = []
        self._wanted = asyncio.Event()
        self._tried = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._explained: set[str] = set()

    async def start(self) -> None:
        """Gives the first fetch a moment, so that the first calls are verified too."""
        self._task = asyncio.create_task(self._keep_fresh())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _FIRST_FETCH_SECONDS)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def verified_until(self, token: str) -> float | None:
        """When the token expires, or None if it does not verify now. Never waits."""
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, ValueError, RecursionError):
            return None
        named = [key for key in self._keys if header.get("kid") in (None, key.jwk.key_id)]
        if not named:
            self._wanted.set()
        usable = [key for key in named if header.get("alg") in key.algorithms]
        for key in usable[:_MOST_KEYS_TRIED]:
            try:
                claims = jwt.decode(
                    token,
                    key.jwk.key,
                    key.algorithms,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"verify_aud": False, "verify_sub": False, "verify_jti": False},
                )
                expiry = float(claims.get("exp", 0))
            except (jwt.PyJWTError, ValueError, TypeError, OverflowError):
                continue
            if mismatch := self._mismatch(claims, key):
                self._explain(mismatch)
                return None
            return expiry if expiry > time.time() else None
        return None

    def _mismatch(self, claims: dict[str, Any], key: _SigningKey) -> str | None:
        if not _is_issued_by(self._issuer, claims):
            return "its issuer is not the one in --jwt-issuer"
        if _ANY_TENANT in self._issuer and key.issuer and not _is_issued_by(key.issuer, claims):
            return "its key may not sign for that tenant"
        if self._audience not in _audiences(claims):
            return "its audience is not the one in --jwt-audience"
        return None if "exp" in claims else "it never expires"

    def _explain(self, mismatch: str) -> None:
        """The signature was good, so the likely cause is a setting."""
        if mismatch not in self._explained:
            self._explained.add(mismatch)
            log.warning("a signed token is recorded as claimed, because %s", mismatch)

    async def _keep_fresh(self) -> None:
        failing = False
        while True:
            self._wanted.clear()
            try:
                self._adopt(await self._fetch())
                failing = False
            except Exception as error:
                self._health.errors["jwks"] += 1
                if not failing:
                    log.warning(
                        "cannot load keys from --jwks-url (%s). Until it works, tokens signed with a key that is not "
                        "yet known are recorded as claimed",
                        str(error) or type(error).__name__,
                    )
                failing = True
            self._tried.set()
            await asyncio.sleep(PAUSE_SECONDS)
            if not failing:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), REFRESH_SECONDS)

    async def _fetch(self) -> list[Any]:
        pipe = asyncio.subprocess.PIPE
        # -P keeps the program's own folder off the module path.
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", _FETCH_PROGRAM, stdin=pipe, stdout=pipe, env=server_environment()
        )
        try:
            output, _ = await child.communicate(self._url.encode())
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
        answer = json.loads(output) if output else {"error": f"the fetch ended with status {child.returncode}"}
        if "error" in answer:
            raise ValueError(answer["error"])
        return list(answer["keys"])

    def _adopt(self, published: list[Any]) -> None:
        if published != self._published:
            self._published = published
            self._keys = [key for key in map(_signing_key, published) if key]
            self._keys_changed()
        if not self._keys:
            raise ValueError("it has no public signing key")


def _is_issued_by(issuer: object, claims: dict[str, Any]) -> bool:
    tenant = claims.get("tid")
    if isinstance(issuer, str) and _ANY_TENANT in issuer:
        return isinstance(tenant, str) and claims.get("iss") == issuer.replace(_ANY_TENANT, tenant)
    return claims.get("iss") == issuer


def _audiences(claims: dict[str, Any]) -> list[Any]:
    """An access token of Amazon Cognito has no `aud`, and names the app in `client_id`."""
    is_of_cognito = "aud" not in claims and claims.get("token_use") == "access"
    audience = claims.get("client_id" if is_of_cognito else "aud")
    return audience if isinstance(audience, list) else [audience]


def _signing_key(published: Any) -> _SigningKey | None:
    try:
        algorithms = [name for name in _ALGORITHMS[published["kty"]] if published.get("alg") in (None, name)]
        if not algorithms or published.get("use", "sig") != "sig":
            return None
        return _SigningKey(jwt.PyJWK(published), algorithms, published.get("issuer"))
    except (jwt.PyJWTError, LookupError, TypeError, ValueError):
        return None
