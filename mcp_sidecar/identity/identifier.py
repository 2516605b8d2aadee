"""Works out a request's identity from its headers, once for each set of credentials."""

import hashlib
import re
import time
from typing import TYPE_CHECKING, Final

from mcp_sidecar.identity import claims as jwt_claims
from mcp_sidecar.identity.credentials import api_key, credentials_of, decode_basic, split_authorization
from mcp_sidecar.model.entry import Identity
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.health import Health
from mcp_sidecar.redaction.echoes import DISTINCTIVE
from mcp_sidecar.redaction.keyed import keyed_hash, pseudonym
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.urls import secrets_in_path
from mcp_sidecar.settings import Settings

if TYPE_CHECKING:
    from mcp_sidecar.identity.verifier import Verifier

_ANONYMOUS: Final = Identity()
_NEVER: Final = 0.0
_RECHECK_SECONDS: Final = 30  # a token that is not valid yet may become so
_CACHE_BYTES: Final = 8 << 20
_BYTES_AN_ENTRY: Final = 600
_MOST_HEADER_SETS: Final = 256
_LONGEST_HEADER_SET: Final = 2048
_QUESTION_MARK: Final = ord("?")


class Identifier:
    def __init__(self, settings: Settings, key: bytes, health: Health) -> None:
        self._key = key
        self._health = health
        self._pseudonyms = settings.subject == "pseudonym"
        self._keys = SecretKeys(settings.redact_key)
        self._subject_claims = (settings.subject_claim, *jwt_claims.FALLBACK_SUBJECT_CLAIMS)
        self._tenant_claims = settings.tenant_claim or jwt_claims.TENANT_CLAIMS
        self._scopes_claims = settings.scopes_claim or jwt_claims.SCOPES_CLAIMS
        self._trusted = [
            _header_name(name) for name in (settings.subject_header, settings.tenant_header, settings.scopes_header)
        ]
        self._relevant: dict[tuple[bytes, ...], tuple[bytes, ...]] = {}  # by all of a request's header names
        self._known: dict[tuple[object, ...], tuple[Identity, float]] = {}
        self._known_bytes = 0
        self._verifier = self._make_verifier(settings)

    async def start(self) -> None:
        if self._verifier:
            await self._verifier.start()

    async def close(self) -> None:
        if self._verifier:
            await self._verifier.close()

    def identify(self, headers: dict[bytes, bytes], target: bytes) -> Identity:
        """`headers` has lower-case names, and `target` is the path and query. Never waits and never raises."""
        names = self._relevant.get(tuple(headers))
        if names is None:
            names = self._learn_names(tuple(headers))
        if not names and len(target) <= DISTINCTIVE and _QUESTION_MARK not in target:
            return _ANONYMOUS
        inputs: tuple[object, ...] = (names, target)
        for name in names:
            inputs += (headers[name],)
        known = self._known.get(inputs)
        if known is None or (known[1] and known[1] <= time.time()):
            values = {name.decode("latin-1"): headers[name].decode(errors="replace") for name in names}
            known = self._work_out(values, target.decode(errors="replace"))
            # The cache holds the text once as it was sent, and about twice more as credentials.
            self._known_bytes += _BYTES_AN_ENTRY + 3 * (len(target) + sum(map(len, values.values())))
            if self._known_bytes > _CACHE_BYTES:
                self._forget()
            self._known[inputs] = known
        return known[0]

    def _forget(self) -> None:
        self._known.clear()
        self._known_bytes = 0

    def _learn_names(self, names: tuple[bytes, ...]) -> tuple[bytes, ...]:
        relevant = tuple(
            name
            for name in names
            if (text := name.decode("latin-1")) in self._trusted or self._keys.is_credential(text)
        )
        if len(self._relevant) >= _MOST_HEADER_SETS:
            self._relevant.clear()
        if sum(map(len, names)) <= _LONGEST_HEADER_SET:
            self._relevant[names] = relevant
        return relevant

    def _holds_secret(self, header: str) -> bool:
        """A trusted header goes by its last word, so that `X-Auth-Request-User` is a name and `X-Team-Key` a secret."""
        return self._keys.is_credential(header.rpartition("-")[2] if header in self._trusted else header)

    def _work_out(self, headers: dict[str, str], target: str) -> tuple[Identity, float]:
        """The identity, and when it must be worked out again."""
        path, _, query = target.partition("?")
        secret_headers = {name: value for name, value in headers.items() if self._holds_secret(name)}
        credentials = (*credentials_of(secret_headers, query, self._keys), *secrets_in_path(path))
        scheme, token = split_authorization(headers.get("authorization", ""))
        who, expiry = self._from_token(scheme, token or api_key(secret_headers, query), bool(token))

        # A trusted header may be an API key, or repeat the token.
        sent = [headers.get(name, "").strip() for name in self._trusted]
        subject, tenant, scopes = (
            self._fingerprint(value) if value and (name in secret_headers or value == token) else value
            for name, value in zip(self._trusted, sent, strict=True)
        )
        if subject and who.basis != "verified":
            who = _ANONYMOUS  # or an unverified tenant would be recorded as if the gateway had sent it
        if subject and subject == sent[0]:
            subject = self._recorded(subject)
        identity = Identity(
            subject=subject or who.subject,
            tenant=tenant or who.tenant,
            scopes=jwt_claims.split_scopes(scopes) or who.scopes,
            basis="header" if (subject or tenant or scopes) and who.basis != "claimed" else who.basis,
            caller_key=_caller_key(sent[0] or who.caller_key, sent[1]) if subject or tenant else who.caller_key,
            credentials=credentials,
        )
        return identity, expiry

    def _from_token(self, scheme: str, token: str | None, is_authorization: bool) -> tuple[Identity, float]:
        if not token:
            return _ANONYMOUS, _NEVER
        claims = jwt_claims.read_claims(token) if is_authorization and scheme in ("bearer", "dpop", "") else None
        if claims is None:
            # The caller key goes to Redis as a plain hash, so it must not be made from a password.
            caller = decode_basic(token)[0] if scheme == "basic" else token
            return Identity(self._fingerprint(token), basis="claimed", caller_key=_caller_key("key", caller)), _NEVER
        subject = jwt_claims.first_text(claims, self._subject_claims)
        tenant = jwt_claims.first_text(claims, self._tenant_claims)
        verified_until = self._verify(token)
        identity = Identity(
            subject=self._recorded(subject) if subject else self._fingerprint(token),
            tenant=tenant,
            scopes=jwt_claims.first_scopes(claims, self._scopes_claims),
            basis="verified" if verified_until else "claimed",
            caller_key=_caller_key("jwt", jwt_claims.first_text(claims, ["iss"]), subject, tenant),
        )
        return identity, verified_until or (time.time() + _RECHECK_SECONDS if self._verifier else _NEVER)

    def _verify(self, token: str) -> float | None:
        try:
            return self._verifier.verified_until(token) if self._verifier else None
        except Exception:
            self._health.errors["identity"] += 1
            return None

    def _recorded(self, subject: str) -> str:
        return pseudonym(self._key, subject) if self._pseudonyms else subject

    def _fingerprint(self, credential: str) -> str:
        return f"key:{keyed_hash(self._key, 'credential', credential)}"

    def _make_verifier(self, settings: Settings) -> "Verifier | None":
        url = settings.jwks_url
        issuer = settings.jwt_issuer
        audience = settings.jwt_audience
        if not (url or issuer or audience):
            return None
        if not (url and issuer and audience):
            given = {"--jwks-url": url, "--jwt-issuer": issuer, "--jwt-audience": audience}
            missing = " and ".join(flag for flag, value in given.items() if not value)
            raise UsageError(f"verifying tokens takes the issuer's keys, its name and your audience: add {missing}")
        if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
            raise UsageError("--jwks-url is not an http(s) URL: use the jwks_uri of the issuer's metadata")
        from mcp_sidecar.identity.verifier import Verifier

        return Verifier(url, issuer, audience, self._health, self._forget)


def _header_name(name: str | None) -> str:
    lowered = (name or "").removesuffix(":").lower()
    if not re.fullmatch(r"[a-z0-9!#$%&'*+.^_`|~-]*", lowered):
        raise UsageError(f"{name!r} is not a header's name: give the name alone, such as X-Forwarded-User")
    return lowered


def _caller_key(*parts: str | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
