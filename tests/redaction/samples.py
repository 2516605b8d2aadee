"""Secrets in the formats that their issuers use. They are built here, so that no scanner takes them for real."""

import base64
import json
import random
import string

_random = random.Random(7)
ALPHANUMERIC = string.ascii_letters + string.digits


def noise(length, alphabet=ALPHANUMERIC):
    return "".join(_random.choices(alphabet, k=length))


def hexadecimal(length):
    return noise(length, "0123456789abcdef")


def unsigned_jwt(claims, header=None, signature=None):
    parts = (json.dumps(part).encode() for part in (header or {"alg": "RS256"}, claims))
    encoded = [base64.urlsafe_b64encode(part).rstrip(b"=").decode() for part in parts]
    return ".".join([*encoded, noise(86) if signature is None else signature])


def pem(kind="RSA PRIVATE" + " KEY"):
    return "\n".join(
        [f"-----BEGIN {kind}-----", *(noise(64) for _ in range(5)), noise(10) + "==", f"-----END {kind}-----"]
    )


TOKENS = [
    ("cloud_key", "AKIA" + noise(16, string.ascii_uppercase + "234567")),
    ("cloud_key", "AIza" + noise(35)),
    ("cloud_key", "ya29." + noise(120)),
    ("cloud_key", "GOCSPX-" + noise(28)),
    ("cloud_key", "dop_v1_" + hexadecimal(64)),
    ("cloud_key", "hvs." + noise(90)),
    ("cloud_key", "abc8Q~" + noise(34)),
    ("cloud_key", "glsa_" + noise(32) + "_" + hexadecimal(8)),
    ("code_host_token", "ghp_" + noise(36)),
    ("code_host_token", "github_pat_" + noise(22) + "_" + noise(59)),
    ("code_host_token", "glpat-" + noise(20)),
    ("code_host_token", "npm_" + noise(36)),
    ("code_host_token", "pypi-AgE" + noise(80)),
    ("code_host_token", "ATATT3" + noise(186)),
    ("code_host_token", "dckr_pat_" + noise(27)),
    ("model_key", "sk-" + noise(48)),
    ("model_key", "sk-" + hexadecimal(32)),
    ("model_key", "sk-proj-" + noise(70) + "_" + noise(70)),
    ("model_key", "sk-ant-api03-" + noise(93) + "AA"),
    ("model_key", "hf_" + noise(34)),
    ("model_key", "gsk_" + noise(52)),
    ("chat_token", "xoxb-" + noise(12, string.digits) + "-" + noise(24)),
    ("chat_token", "xapp-1-" + noise(40)),
    ("chat_token", "SG." + noise(22) + "." + noise(43)),
    ("chat_token", "1234567890:AA" + noise(33)),
    ("chat_token", "M" + noise(25) + "." + noise(6) + "." + noise(38)),
    ("payment_key", "sk_live_" + noise(24)),
    ("payment_key", "rk_test_" + noise(99)),
    ("payment_key", "whsec_" + noise(32)),
    ("payment_key", "shpat_" + hexadecimal(32)),
    ("jwt", unsigned_jwt({"sub": "ada"})),
    ("jwt", unsigned_jwt({"sub": "ada"}, {"alg": "none"}, "")),
    ("private_key", pem()),
    ("private_key", pem("OPENSSH PRIVATE" + " KEY")),
    ("private_key", pem("PGP PRIVATE" + " KEY BLOCK")),
    ("private_key", base64.b64encode(pem().encode()).decode()),
]
PERSONAL = [
    ("email", "ada.lovelace+mcp@mail.example.org"),
    ("email", "jürgen@bücher.example"),
    ("email", "o'brien@example.org"),
    ("phone", "+44 20 7946 0958"),
    ("phone", "+14155550123"),
    ("phone", "+1 (415) 555-0123"),
    ("phone", "(415) 555-0123"),
    ("phone", "415-555-0123"),
    ("card", "4111111111111111"),
    ("card", "5555 5555 5555 4444"),
    ("card", "4242-4242-4242-4242"),
    ("card", "3782 822463 10005"),
    ("iban", "DE89370400440532013000"),
    ("iban", "GB82 WEST 1234 5698 7654 32"),
    ("iban", "FR1420041010050500013M02606"),
]
