"""Which names hold secrets. Names are matched by word, so `apiKey` does and `author` does not."""

import functools
import re
from collections.abc import Sequence

from mcp_sidecar.model.errors import UsageError

_WORD = re.compile(r"[A-Z]+s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_LONGEST_NAME = 256

# No name is a secret unless it holds one of these, in any case. That rules out most names and texts in one quick scan.
_STEMS = (
    "pass|secret|token|key|cred|sess|pwd|auth|bearer|cookie|jwt|otp|pin|mnemonic|sig|dsn|cvv|cvc|ssn|iban|phone|code"
    "|assertion|conn|seed|card|task|state|input"
)
_STEM = re.compile(_STEMS)
# Both apply to a name's words, in lower case and joined by spaces.
_SECRET = re.compile(
    r"\b(?:[a-z]*(?:pass ?(?:word|wd|phrase|code)s?|secrets?|token|apikeys?|credentials?|sessid|sessionid)"
    r"|pwd|pass$|creds|auth|authorization|authentication|bearer|cookies?|jwts?|t?otp|pin$|pin code|mnemonic"
    r"|signature|sig|dsn|cvv|cvc|ssn|iban|phone|^tokens$"
    r"|(?:api|access|account|admin|app|application|client|consumer|decryption|deploy|encryption|hmac|licen[cs]e"
    r"|master|priv|private|secret|service|session|shared|signing|ssh|subscription|tls) ?keys?"
    r"|(?:access|api|auth|id|refresh|session) ?tokens"
    r"|(?:backup|mfa|recovery|security|verification) ?codes?|code ?verifier|client ?assertion"
    r"|conn(?:ection)? ?str(?:ing)?|seed ?phrase|card ?number|credit ?card"
    r"|session id|task ?id|request ?state|input (?:requests|responses))\b"
)
_ABOUT_A_SECRET = re.compile(
    r" (?:at|audience|budget|claim|client id|count|dir|enabled|endpoint|error|expiry|failed|file|issuer|length|limit"
    r"|method|mode|name|path|policy|provider|required|scheme|sock|status|ttl|type|usage)$"
)
_CREDENTIAL = re.compile(r"(?<!idempotency )(?<!public )(?<!cache )\bkey$|\b(?:session|sid|pat|assertion|oidc data)$")


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


class SecretKeys:
    def __init__(self, extra: Sequence[str] = ()) -> None:
        for name in extra:
            if not _words(name):
                raise UsageError(f"--redact-key {name!r} has no letters: give a word, such as `salary`")
        phrases = "|".join(" ?".join(map(re.escape, _words(name).split())) for name in extra)
        self._extra = re.compile(rf"(?<![^ ])(?:{phrases})s?(?![^ ])") if extra else None
        first_words = [_words(name).split()[0] for name in extra]
        # An RE2 pattern. The case of other letters cannot be ignored in bytes, so any such letter stands for them.
        self.stems = "|".join([_STEMS, *(word if word.isascii() else r"[\x80-\xff]" for word in first_words)])
        self._cached = functools.lru_cache(2048)(self._decide)

    def is_secret(self, name: str) -> bool:
        return self._cached(name[-_LONGEST_NAME:])

    def is_credential(self, name: str) -> bool:
        """For the names of headers, query values and variables. There `STRIPE_KEY` and `sid` are secrets too."""
        return self.is_secret(name) or _CREDENTIAL.search(_words(name[-_LONGEST_NAME:])) is not None

    def _decide(self, name: str) -> bool:
        words = _words(name)
        if self._extra and self._extra.search(words):
            return True
        if _STEM.search(words) is None:
            return False
        return _SECRET.search(words) is not None and _ABOUT_A_SECRET.search(words) is None
