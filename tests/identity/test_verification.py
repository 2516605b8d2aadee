import asyncio
import base64
import contextlib
import subprocess
import sys
import time

import jwt
import pytest

from mcp_sidecar.identity import verifier
from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings
from tests.identity.issuer import AUDIENCE, ISSUER, Issuer, Key
from tests.redaction.samples import unsigned_jwt
from tests.support.sidecar import eventually


@pytest.fixture
def issuer():
    with Issuer() as serving:
        yield serving


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(verifier, "PAUSE_SECONDS", 0.02)


@contextlib.asynccontextmanager
async def verifying(issuer, health=None, **settings):
    settings = Settings(jwks_url=issuer.url, jwt_audience=AUDIENCE, **{"jwt_issuer": ISSUER} | settings)
    identifier = Identifier(settings, b"key", health or Health())
    await identifier.start()
    try:
        yield lambda token, more=(): identifier.identify(
            {b"authorization": f"Bearer {token}".encode(), **dict(more)}, b"/"
        )
    finally:
        await identifier.close()


async def until(condition):
    loop = asyncio.get_running_loop()

    async def probe():
        return condition()

    await asyncio.to_thread(eventually, lambda: asyncio.run_coroutine_threadsafe(probe(), loop).result())


@pytest.mark.parametrize("algorithm", ["RS256", "PS256", "ES256", "EdDSA"])
async def test_a_good_token_is_verified(issuer, algorithm):
    key = Key("second", algorithm)
    issuer.keys += ["junk", {"kty": "RSA"}, key.jwk]
    async with verifying(issuer) as identify:
        await until(lambda: identify(key.sign()).basis == "verified")
        identity = identify(key.sign(aud=["other", AUDIENCE], tid="acme", scope="a b"), {b"x-user": b"root"})
    assert (identity.subject, identity.tenant, identity.scopes, identity.basis) == (
        "ada",
        "acme",
        ("a", "b"),
        "verified",
    )


async def test_no_other_token_is_verified(issuer):
    shared, for_encryption, stranger = b"s" * 32, Key("enc"), Key("first")
    issuer.keys += [{"kty": "oct", "kid": "oct", "k": base64.urlsafe_b64encode(shared).decode()}]
    issuer.keys += [for_encryption.jwk | {"use": "enc"}]
    claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ada", "exp": time.time() + 600}
    good = issuer.key.sign(sub="mallory")
    header, _, signature = good.split(".")
    tokens = {
        "another key": stranger.sign(),
        "its own key": jwt.encode(claims, stranger.private, "ES256", {"jwk": stranger.jwk}),
        "altered": ".".join([header, issuer.key.sign().split(".")[1], signature]),
        "unsigned": unsigned_jwt(claims, {"alg": "none", "kid": "first"}, ""),
        "odd header": unsigned_jwt(claims, {"alg": ["ES256"], "kid": {}}),
        "shared key": jwt.encode(claims, shared, "HS256", {"kid": "oct"}),
        "public key as a secret": jwt.encode(claims, issuer.key.jwk["x"], "HS256", {"kid": "first"}),
        "encryption key": for_encryption.sign(),
        "expired": issuer.key.sign(exp=time.time() - 1),
        "endless": issuer.key.sign(exp=None),
        "early": issuer.key.sign(nbf=time.time() + 300),
        "another issuer": issuer.key.sign(iss=ISSUER[:-1]),
        "another audience": issuer.key.sign(aud="other"),
        "no audience": issuer.key.sign(aud=None),
    }
    async with verifying(issuer) as identify:
        await until(lambda: identify(good).basis == "verified")
        seen = {name: (identify(token).subject, identify(token).basis) for name, token in tokens.items()}
    assert seen == dict.fromkeys(tokens, ("ada", "claimed"))


async def test_a_token_stops_being_verified_when_it_expires(issuer, monkeypatch):
    token, later = issuer.key.sign(), time.time() + 601
    async with verifying(issuer) as identify:
        await until(lambda: identify(token).basis == "verified")
        monkeypatch.setattr(time, "time", lambda: later)
        assert identify(token).basis == "claimed"


async def test_a_trusted_header_joins_a_verified_token(issuer):
    async with verifying(issuer, tenant_header="X-Org") as identify:
        await until(lambda: identify(issuer.key.sign()).basis == "verified")
        identity = identify(issuer.key.sign(), {b"x-org": b"acme"})
    assert (identity.subject, identity.tenant, identity.basis) == ("ada", "acme", "header")


async def test_a_rotation_is_followed(issuer, quick):
    new_key = Key("second")
    old, new = issuer.key.sign(), new_key.sign()
    async with verifying(issuer) as identify:
        await until(lambda: identify(old).basis == "verified")
        issuer.keys = [new_key.jwk]
        await until(lambda: identify(new).basis == "verified")
        assert identify(old).basis == "claimed"


async def test_invented_key_ids_cause_no_flood_of_fetches(issuer, monkeypatch):
    monkeypatch.setattr(verifier, "PAUSE_SECONDS", 600)
    async with verifying(issuer) as identify:
        await until(lambda: issuer.fetches)
        for n in range(50):
            identify(unsigned_jwt({}, {"alg": "ES256", "kid": str(n)}))
            await asyncio.sleep(0.001)
    assert issuer.fetches == 1


async def test_an_outage_is_reported_once_and_keeps_the_known_keys(issuer, quick, caplog):
    health = Health()
    async with verifying(issuer, health) as identify:
        await until(lambda: identify(issuer.key.sign()).basis == "verified")
        issuer.status = 503
        identify(Key("unknown").sign())
        await until(lambda: health.errors["jwks"] >= 3)
        assert identify(issuer.key.sign()).basis == "verified"
    assert caplog.text.count("HTTP 503") == 1


async def test_a_silent_issuer_holds_nothing_up(issuer):
    issuer.answering.clear()
    token = issuer.key.sign()
    async with verifying(issuer) as identify:
        assert identify(token).basis == "claimed"
        issuer.answering.set()
        await until(lambda: identify(token).basis == "verified")


async def test_an_access_token_of_cognito_is_verified_by_its_client(issuer, caplog):
    def token(**claims):
        return issuer.key.sign(**{"aud": None, "token_use": "access", "client_id": AUDIENCE} | claims)

    async with verifying(issuer) as identify:
        await until(lambda: identify(token()).basis == "verified")
        others = [token(client_id="other"), token(token_use=None), token(aud="other")]
        assert [identify(other).basis for other in others] == ["claimed"] * 3
    assert caplog.text.count("its audience is not the one in --jwt-audience") == 1


async def test_every_tenant_of_entra_is_verified_and_a_services_roles_are_read(issuer):
    of_tenant = "https://login.microsoftonline.com/{}/v2.0".format
    of_consumers = Key("second")
    issuer.keys = [issuer.key.jwk | {"issuer": of_tenant("{tenantid}")}, of_consumers.jwk | {"issuer": of_tenant("c")}]
    good = issuer.key.sign(iss=of_tenant("a"), tid="a", roles=["Orders.Read"])
    async with verifying(issuer, jwt_issuer=of_tenant("{tenantid}")) as identify:
        await until(lambda: identify(good).basis == "verified")
        assert (identify(good).tenant, identify(good).scopes) == ("a", ("Orders.Read",))
        assert identify(of_consumers.sign(iss=of_tenant("c"), tid="c")).basis == "verified"
        others = [
            issuer.key.sign(iss=of_tenant("a"), tid="b"),
            issuer.key.sign(iss=of_tenant("{tenantid}")),
            of_consumers.sign(iss=of_tenant("a"), tid="a"),
        ]
        assert [identify(other).basis for other in others] == ["claimed"] * 3


def test_verifying_loads_no_http_client():
    program = "import sys, mcp_sidecar.identity.verifier; print('aiohttp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
