"""What secrets and personal data look like. Every pattern is RE2, so no input makes one slow."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import re2

from mcp_sidecar.model.errors import UsageError

Finding = tuple[int, int, str]  # start, end and rule

_LETTER_VALUES = {ord("A") + offset: str(10 + offset) for offset in range(26)}
_MOST_SECOND_LOOKS = 16


@dataclass(frozen=True)
class Rule:
    """Masks the pattern's group if it has one, else the whole match, provided that `confirm` accepts it."""

    name: str
    pattern: str
    confirm: Callable[[bytes], object] | None = None


def _is_card(text: bytes) -> bool:
    digits = re.sub(rb"\D", b"", text)
    if not re.fullmatch(rb"(?:4\d|5[1-8]|2[2-7]|35|6\d)\d{14}|3[47]\d{13}|3[0689]\d{12}|62\d{17}", digits):
        return False
    doubled = digits[-2::-2].translate(bytes.maketrans(b"0123456789", b"0246813579"))
    return sum(digit - 48 for digit in digits[-1::-2] + doubled) % 10 == 0  # Luhn


def _is_iban(text: bytes) -> bool:
    if re.fullmatch(rb"[0-9A-F]{32}", text):  # a digest
        return False
    account = ""
    for group in text.decode().split():  # the match may have run on into the next word
        account += group
        if len(account) >= 15 and int((account[4:] + account[:4]).translate(_LETTER_VALUES)) % 97 == 1:
            return True
    return False


def _is_phone(text: bytes) -> bool:
    return 9 <= len(re.sub(rb"\D", b"", text)) <= 15 and not re.fullmatch(rb"\+\d+\.\d+|\+\d{4}-\d\d-\d\d.*", text)


def _is_not_a_word(text: bytes) -> bool:
    return not re.fullmatch(rb"[A-Za-z][a-z]{0,15}(?:[-_/][a-z]{1,15})*\.*=?|[A-Z]{1,16}\.*", text)


def _is_random(text: bytes) -> bool:
    return re.search(rb"[A-Za-z0-9]{16}|[A-Z].*[0-9]|[0-9].*[A-Z]", text[:256]) is not None


_START = r"(?:^|[^A-Za-z0-9])"
_END = r"(?:$|[^A-Za-z0-9])"
_NUMBER_START = r"(?:^|[^A-Za-z0-9.]|[^0-9]\.)"  # not the digits of a fraction
_LETTERS = r"A-Za-z0-9\x80-\xff"
PEM_BEGIN = r"-----BEGIN[A-Z0-9 +]* ?PRIVATE[ +]KEY[A-Z +]*-----"

SECRET_RULES = (
    Rule("private_key", PEM_BEGIN + r"(?s:.*?)(?:-----END[A-Z0-9 +]*-----|\z)"),
    Rule("private_key", r"AGE-SECRET-KEY-1[A-Z0-9]{20,}|LS0tLS1CRUdJTi[A-Za-z0-9+/=]{40,}"),  # the latter: Base64 PEM
    Rule("jwt", r"eyJ[\w-]{8,}\.[\w-]*(?:\.[\w-]*){0,3}|eyJ(?:hbGci|0eXAi|raWQi)[\w-]{8,}"),
    Rule("bearer", r"\b(?i:bearer|dpop)[ \t+]+([\w.~+/|:-]{6,}=*)", _is_not_a_word),
    Rule("basic", r"\b(?i:basic)[ \t+]+([A-Za-z0-9+/]{6,}=*)", _is_not_a_word),
    Rule("url_credentials", r"""://([^\s/?#"<>]+)@"""),
    # A password with a raw slash in it, unless that is a port and a path.
    Rule("url_credentials", r"""://[^\s/:@"]*:([^\s@"]+)@""", lambda text: not re.match(rb"\d+[/?#]", text)),
    # A password so long that the @ after it may lie beyond what is read.
    Rule("url_credentials", r"""://[^\s/:@"]*:([^\s/@"]{100}[^\s@"]*)"""),
    Rule("url_credentials", r"\w:([^\s:@]+)@(?:tcp|unix)\("),
    Rule("url_credentials", r"""\s(?:-u|--user)[ =]["']?[^\s:]+:([^\s"']+)""", lambda text: not text.isdigit()),
    Rule("query", r"""[?&#][\w.%\[\]-]+=([^\s&#"<>]+)""", lambda text: not re.fullmatch(rb"\{\w{1,32}\}", text)),
    Rule("query", r"""/[\w.-]*\?([\w.~%+-]{8,})(?:$|[\s&#"'])"""),
    # Pydantic quotes a long input without its middle, which leaves pieces of secrets that no rule would know.
    Rule("shortened", r"input_value=(.*?)(?:, input_type=|\n|\z)", lambda text: b"..." in text),
    Rule("cloud_key", r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    Rule("cloud_key", r"do[opr]_v1_[a-f0-9]{32,}|hv[sbr]\.[\w-]{20,}|LTAI[A-Za-z0-9]{16,}|dapi[a-f0-9]{32,}"),
    Rule("cloud_key", r"[\w~.]{3}\dQ~[\w~.-]{30,}|gl(?:sa|c)_[\w+/=]{32,}|tskey-[\w-]{20,}|sb(?:p|_secret)_[\w-]{20,}"),
    Rule("code_host_token", r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|ptt|rt|dt|cbt|oas)-[\w.-]{20,}"),
    Rule("code_host_token", r"npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{20,}|AT(?:AT|CT)T3[\w=-]{20,}|ATBB[A-Za-z0-9]{24,}"),
    Rule("code_host_token", r"dckr_pat_[\w-]{20,}"),
    Rule("model_key", r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}"),
    Rule("model_key", _START + r"(sk-[\w-]{20,})", _is_random),
    Rule("model_key", _START + r"((?:hf_|gsk_|r8_|xai-|pplx-)[A-Za-z0-9]{30,})"),
    Rule("chat_token", r"xox[a-z][.-][\w.-]{10,}|xapp-\d-[\w-]{10,}|SG\.[\w-]{16,}\.[\w-]{16,}|\d{8,}:AA[\w-]{30,}"),
    Rule("chat_token", r"(?:hooks\.slack\.com/[a-z]+|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})"),
    Rule("chat_token", r"\bSK[0-9a-f]{32}\b|\b[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}"),
    Rule("payment_key", r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9+/=]{20,}|sq0(?:atp|csp)-[\w-]{20,}"),
    Rule("payment_key", r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32,}|access_token\$production\$[\w$]{20,}"),
)
PERSONAL_RULES = (
    # This also matches user@host in a URL, only to refuse it. `url_credentials` masks that user and keeps the host.
    Rule(
        "email",
        rf"""(?:://[^\s/@"]*|\b[OoDd]')?[{_LETTERS}._%+-]+@(?:[{_LETTERS}-]+\.)+[A-Za-z\x80-\xff]{{2,}}""",
        lambda text: not text.startswith((b"://", b"git@")),
    ),
    Rule("phone", _START + r"(\+[1-9](?:[ .()-]{0,2}\d){8,14})\b", _is_phone),
    Rule("phone", _NUMBER_START + r"((?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])\d{3}[.-]\d{4})" + _END),
    Rule(
        "card", _NUMBER_START + r"([2-6]\d{3}(?:\d{10,15}|(?:[ +-]\d{4}){3}|[ +-]\d{6}[ +-]\d{4,5}))" + _END, _is_card
    ),
    Rule("iban", _START + r"([A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?)" + _END, _is_iban),
)
PERSONAL = frozenset(rule.name for rule in PERSONAL_RULES)
_RULES = SECRET_RULES + PERSONAL_RULES
RULE_NAMES = (*dict.fromkeys(rule.name for rule in _RULES), "custom")


def _options(encoding: Any) -> Any:
    options = re2.Options()
    options.encoding = encoding
    options.log_errors = False
    options.max_mem = 2 << 20
    return options


def _compile_custom(pattern: str) -> Any:
    try:
        compiled = re2.compile(b"(?m)" + pattern.encode(errors="replace"), _options(re2.Options.Encoding.UTF8))
    except re2.error as error:
        cause = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise UsageError(
            f"--redact-pattern {pattern!r}: {cause}. Use RE2 syntax, which has no look-around or back-references"
        ) from None
    if compiled.search(b""):
        raise UsageError(f"--redact-pattern {pattern!r} matches empty text: make it need at least one character")
    return compiled


class Patterns:
    """One pass tells which rules match; only those are then compiled and run."""

    def __init__(self, custom: Sequence[str], hints: Sequence[str]) -> None:
        """`hints` are further patterns, of which that pass only tells whether they match."""
        self._custom = [_compile_custom(pattern) for pattern in custom]
        self.has_custom = bool(custom)
        self._options = _options(re2.Options.Encoding.LATIN1)  # any bytes, UTF-8 or not
        self._compiled: dict[int, Any] = {}
        self._first_rule = len(hints)
        self._any = re2.Set.SearchSet(self._options)
        for pattern in (*hints, *(rule.pattern for rule in _RULES)):
            self._any.Add(pattern.encode())
        self._any.Compile()

    def matching(self, data: bytes) -> Sequence[int]:
        """The numbers of the patterns that match. The hints come first, from 0."""
        numbers: Sequence[int] = self._any.Match(data) or ()
        return numbers

    def find(self, data: bytes, matching: Sequence[int]) -> list[Finding]:
        found: list[Finding] = []
        for number in matching:
            if number >= self._first_rule:
                found += self._run(number - self._first_rule, data)
        for pattern in self._custom:
            found += [(match.start(), match.end(), "custom") for match in pattern.finditer(data) if match.group()]
        return found

    def _run(self, index: int, data: bytes) -> Iterator[Finding]:
        rule = _RULES[index]
        if index not in self._compiled:
            self._compiled[index] = re2.compile(rule.pattern.encode(), self._options)
        pattern = self._compiled[index]
        group = pattern.groups
        position = 0
        second_looks = 0
        while match := pattern.search(data, position):
            start, position = match.span(group)
            if rule.confirm is None or rule.confirm(data[start:position]):
                yield start, position, rule.name
            elif rule.name in ("card", "iban") and second_looks < _MOST_SECOND_LOOKS:
                position = start + 1  # a real one may start inside this one
                second_looks += 1
