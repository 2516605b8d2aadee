"""Verifies JWTs against a JWKS that is fetched in the background. Imported only when there is one."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import jwt

from mcp_sidecar.model.health import Health

log = logging.getLogger(__name__)

REFRESH_SECONDS = 300.0
# The least time between two fetches, so that invented key ids cannot turn us against the issuer.
PAUSE_SECONDS = 5.0
_FIRST_FETCH_SECONDS = 1.0
_FETCH_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_LARGEST_JWKS = 1 << 20
_MOST_KEYS_TRIED = 4
# No HMAC: a published key is no secret, so anyone could sign with it.
_ALGORITHMS = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512", "ES256K"),
    "OKP": ("EdDSA",),
}


class Verifier:
    def __init__(self, url: str, issuer: str, audience: str, health: Health, keys_changed: Callable[[], None]) -> None:
        self._url, self._issuer, self._audience = url, issuer, audience
        self._health, self._keys_changed = health, keys_changed
        self._published: object = None
        self._keys: list[tuple[jwt.PyJWK, list[str]]] = []
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._explained: set[type] = set()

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
        named = [entry for entry in self._keys if header.get("kid") in (None, entry[0].key_id)]
        if not named:
            self._wanted.set()
        usable = [(key, algorithms) for key, algorithms in named if header.get("alg") in algorithms]
        for key, algorithms in usable[:_MOST_KEYS_TRIED]:
            try:
                claims = jwt.decode(
                    token,
                    key.key,
                    algorithms,
                    issuer=self._issuer,
                    audience=self._audience,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp"], "verify_sub": False, "verify_jti": False},
                )
                expiry = float(claims["exp"])
            except (jwt.InvalidIssuerError, jwt.InvalidAudienceError, jwt.MissingRequiredClaimError) as error:
                self._explain(error)
            except (jwt.PyJWTError, ValueError, TypeError, OverflowError):
                continue
            else:
                return expiry if expiry > time.time() else None
        return None

    def _explain(self, error: Exception) -> None:
        """The signature was good, so the likely cause is a setting."""
        if type(error) not in self._explained:
            self._explained.add(type(error))
            log.warning("a signed token is recorded as claimed (%s). Check --jwt-issuer and --jwt-audience", error)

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
        timeout = aiohttp.ClientTimeout(total=_FETCH_SECONDS)
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
            session.get(self._url, allow_redirects=False) as response,  # a redirect could lead from https to http
        ):
            if response.status != 200:
                raise ValueError(f"HTTP {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _LARGEST_JWKS:
                    raise ValueError("the reply is over 1 MiB")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return list(json.loads(body)["keys"])
        raise ValueError("the reply is no JWKS: use the issuer's jwks_uri")

    def _adopt(self, published: list[Any]) -> None:
        if published != self._published:
            self._published = published
            self._keys = [key for key in map(_signing_key, published) if key]
            self._keys_changed()
        if not self._keys:
            raise ValueError("it has no public signing key")


def _signing_key(published: Any) -> tuple[jwt.PyJWK, list[str]] | None:
    try:
        algorithms = [name for name in _ALGORITHMS[published["kty"]] if published.get("alg") in (None, name)]
        return (jwt.PyJWK(published), algorithms) if algorithms and published.get("use", "sig") == "sig" else None
    except (jwt.PyJWTError, LookupError, TypeError, ValueError):
        return None
