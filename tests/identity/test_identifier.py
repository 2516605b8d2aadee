import base64
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_sidecar.identity.identifier import Identifier
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.health import Health
from mcp_sidecar.settings import Settings
from tests.redaction.samples import unsigned_jwt


def identify(headers, target="/mcp", key=b"key", **settings):
    encoded = {name.encode(): value.encode() for name, value in ({"host": "localhost"} | headers).items()}
    return Identifier(Settings(**settings), key, Health()).identify(encoded, target.encode())


def bearer(**claims):
    return {"authorization": f"Bearer {unsigned_jwt(claims)}"}


def who(identity):
    return identity.subject, identity.tenant, identity.scopes, identity.basis


@pytest.mark.parametrize(
    ("claims", "settings", "expected"),
    [
        ({"sub": "ada", "tenant_id": "acme", "scope": "a b"}, {}, ("ada", "acme", ("a", "b"))),
        ({"sub": 42, "tid": "acme", "scp": ["a", 1, "b"]}, {}, ("42", "acme", ("a", "b"))),
        ({"client_id": "robot", "org_id": {"no": "text"}}, {}, ("robot", None, None)),
        (
            {"sub": "1", "email": "ada@example.org", "https://example.org/org": "acme", "realm": {"roles": ["a"]}},
            {"subject_claim": "email", "tenant_claim": ("https://example.org/org",), "scopes_claim": ("realm.roles",)},
            ("ada@example.org", "acme", ("a",)),
        ),
    ],
)
def test_a_jwt_claims_a_subject_a_tenant_and_scopes(claims, settings, expected):
    assert who(identify(bearer(**claims), **settings)) == (*expected, "claimed")


def test_headers_count_only_when_the_operator_names_them():
    headers = {"x-user": "ada", "x-org": "acme", "x-scopes": "a, b"}
    assert who(identify(headers)) == (None, None, None, None)
    trusted = identify(headers, subject_header="X-User", tenant_header="X-Org", scopes_header="X-Scopes")
    assert who(trusted) == ("ada", "acme", ("a", "b"), "header")


@pytest.mark.parametrize("header", ["X-Auth-Request-Email", "X-Jwt-Claim-Sub", "Remote-User"])
def test_a_gateways_header_is_not_taken_for_a_secret(header):
    identity = identify({header.lower(): "ada@example.org"}, subject_header=header)
    assert (identity.subject, identity.credentials) == ("ada@example.org", ())


def test_a_claim_never_passes_for_a_trusted_header():
    settings, forged = {"subject_header": "X-User", "tenant_header": "X-Org"}, bearer(sub="root", tenant="other")
    assert who(identify(forged | {"x-user": "ada"}, **settings)) == ("ada", None, None, "header")
    assert who(identify(forged | {"x-org": "acme"}, **settings)) == ("root", "acme", None, "claimed")


@pytest.mark.parametrize(
    ("headers", "target", "settings"),
    [
        ({"authorization": "bearer  opensesame"}, "/mcp", {}),
        ({"authorization": "opensesame"}, "/mcp", {}),
        ({"x-api-key": "opensesame"}, "/mcp", {}),
        ({}, "/mcp?v=1&api_key=opensesame", {}),
        ({"x-team-key": "opensesame"}, "/mcp", {"subject_header": "X-Team-Key"}),
    ],
)
def test_an_opaque_credential_becomes_a_keyed_fingerprint(headers, target, settings):
    identity = identify(headers, target, **settings)
    assert identity.subject.startswith("key:") and "opensesame" in identity.credentials
    assert identity.subject == identify({"authorization": "Bearer opensesame"}).subject
    assert identity.subject != identify({"authorization": "Bearer another"}).subject
    assert identity.subject != identify(headers, target, key=b"other", **settings).subject


def test_a_pseudonym_is_stable_and_keyed():
    subject = identify(bearer(sub="ada@example.org"), subject="pseudonym").subject
    assert subject.startswith("anon:") and "example" not in subject
    assert subject == identify({"x-user": "ada@example.org"}, subject="pseudonym", subject_header="X-User").subject
    assert subject != identify(bearer(sub="ada@example.org"), key=b"other", subject="pseudonym").subject
    assert subject != identify(bearer(sub=subject), subject="pseudonym").subject


def test_the_caller_key_survives_a_refresh_and_needs_no_shared_key():
    first = identify(bearer(iss="i", sub="ada", exp=1), subject="pseudonym").caller_key
    assert first == identify(bearer(iss="i", sub="ada", exp=2), key=b"other", subject="pseudonym").caller_key
    others = [bearer(iss="i", sub="bob"), bearer(iss="j", sub="ada"), {"x-api-key": "a"}, {"x-api-key": "b"}, {}]
    assert len({first, *(identify(headers).caller_key for headers in others)}) == 6


def test_credentials_are_gathered_from_headers_cookies_and_the_query():
    basic = base64.b64encode(b"ada:hunter2").decode()
    headers = {
        "authorization": f"Basic {basic}",
        "proxy-authorization": "Bearer proxy-secret",
        "cookie": 'lang=en-GB; sid=abcd; prefs="long%20enough"',
        "x-goog-api-key": "header-secret",
        "mcp-session-id": "session-secret",
        "x-request-id": "request-1234",
        "idempotency-key": "request-1234",
    }
    assert set(identify(headers, "/mcp?v=2&token=wxyz&q=two+words&bare-value").credentials) == {
        *(basic, "ada:hunter2", "hunter2", "proxy-secret", "abcd", "long%20enough", "long enough", "header-secret"),
        *("session-secret", "wxyz", "two+words", "two words", "bare-value"),
    }


IDENTIFIER = Identifier(Settings(subject="pseudonym", subject_header="x-user"), b"key", Health())
SEGMENTS = st.sampled_from([b"{}", b"[]", b'{"sub":"\\ud800"}', b'{"scope":1}', b"[" * 5000]) | st.binary()
VALUES = st.binary() | st.builds(
    lambda scheme, parts: scheme + b".".join(map(base64.urlsafe_b64encode, parts)),
    st.sampled_from([b"Bearer ", b"Basic ", b""]),
    st.lists(SEGMENTS, max_size=4),
)


@given(st.dictionaries(st.sampled_from([b"authorization", b"cookie", b"x-user", b"\xff"]), VALUES), st.binary())
def test_no_header_makes_it_fail_or_verify(headers, query):
    assert IDENTIFIER.identify(headers, b"/mcp?" + query).basis in (None, "claimed", "header")


def test_memory_stays_bounded_under_ever_new_tokens():
    identifier = Identifier(Settings(), b"key", Health())
    tracemalloc.start()
    for n in range(1000):
        identifier.identify({b"authorization": b"Bearer %d" % n + b"x" * 20_000}, b"/")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"jwks_url": "https://issuer.example/keys"}, "add --jwt-issuer and --jwt-audience"),
        ({"jwt_issuer": "i", "jwt_audience": "a"}, "add --jwks-url"),
        ({"jwks_url": "keys.json", "jwt_issuer": "i", "jwt_audience": "a"}, "jwks_uri"),
        ({"subject_header": "X-User: ada"}, "the name alone"),
    ],
)
def test_a_mistaken_setting_names_its_remedy(settings, remedy):
    with pytest.raises(UsageError, match=remedy):
        identify({}, **settings)


def test_cryptography_is_not_loaded_without_a_jwks():
    program = "import sys, mcp_sidecar.identity.identifier; print({'jwt', 'cryptography'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
