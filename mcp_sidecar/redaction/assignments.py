"""Values that text itself puts under a secret key: `password=…`, `"apiKey": "…"`, `--token …`, `<pin>…`."""

import re
from collections.abc import Iterator

from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.patterns import Finding

# Possessive and anchored to the start of a word, so that no byte is read twice.
_KEY = re.compile(
    rb"""(?<![\w.\x80-\xff-])(?P<key>[\w.\x80-\xff-]++)
    (?: (?P<quote>["']\]?)?[ \t]*+(?P<sign>=>|:=|[=:])(?![=:]|//)(?P<gap>\s++(?=["'])|[ \t]*+)
      | (?P<pair>["'],\s*+(?:["']?[Vv]alue["']?:\s*+)?(?=b?["']) | \r?\n[ \t]*+value:[ \t]*+)
      | (?P<tag>>) )
    | (?<![\w-])(?P<flag>--[\w-]++)[ \t]++(?![-=:])""",
    re.VERBOSE,
)
_QUOTED = re.compile(rb"""b?(?:"((?:[^"\\]++|\\.?)*+)|'((?:[^'\\]++|\\.?)*+))""", re.DOTALL)
_NESTING = re.compile(rb""""(?:[^"\\]++|\\.?)*+"?|'(?:[^'\\]++|\\.?)*+'?|[\[\]{}]""", re.DOTALL)
# A bare value ends at a quote only if that closes the string it stands in.
_REST_OF_LINE = re.compile(rb'(?:[^\r\n"=]++|="[^\r\n"]*+"?|=|"(?=[^\s,}\]]))*+')
_YAML_BLOCK = re.compile(rb"[|>][+-]?(?:\r?\n[ \t][^\r\n]*+)++")
_WORD = re.compile(rb'(?:(?i:bearer|basic|token) )?(?:[^\s"]++|"(?=[^\s,}\]]))*+')
_LITERAL = re.compile(rb"[^\s,\]}]*+")
_ELEMENT = re.compile(rb"([^<]*+)</")
_NO_VALUE = re.compile(
    rb"(?i:null|none|nil|true|false|undefined|required|missing|expired|invalid|denied|field required"
    rb"|(?:expected|must|not|is|input should) [a-z ,]{1,80})[.,;]?"
)

# In a sentence about a flag, as in "set --token and try again", the next word is not its value.
_WORD_AFTER_A_FLAG = re.compile(rb"(?:and|or|is|are|was|has|to|in|if|on|of|for|with|too|there|needs|takes|must)[.,;:]?")


def assignment_hint(keys: SecretKeys) -> str:
    """An RE2 pattern that matches wherever `find_assignments` may find something, and in little else."""
    stem = f"(?i:{keys.stems})"
    return rf"""{stem}[\w.\x80-\xff-]*(?:["']|[ \t]*[=:>]|\r?\n[ \t]*value:)|--[\w-]*{stem}"""


def find_assignments(data: bytes, keys: SecretKeys, prose: bool) -> Iterator[Finding]:
    """Outside prose, `secrets:read` is taken for a name, such as a scope."""
    position = 0
    while match := _KEY.search(data, position):
        position = match.end()
        if not keys.is_secret((match["key"] or match["flag"]).decode(errors="replace")):
            continue
        if match["sign"] == b":" and not (prose or match["quote"] or match["gap"]):
            continue
        if match["pair"] and b"alue" not in match["pair"] and not _opens_pair(data, match):
            continue
        start, end = _value(data, match)
        if start < end and not (match["flag"] and _WORD_AFTER_A_FLAG.fullmatch(data, start, end)):
            yield start, end, "key"
            position = end


def _opens_pair(data: bytes, match: re.Match[bytes]) -> bool:
    """`"--token", "…"` or `("Authorization", "…")`, but no mere list of names."""
    return match["key"].startswith(b"--") or data.endswith((b"(", b"(b"), 0, max(match.start() - 1, 0))


def _value(data: bytes, key: re.Match[bytes]) -> tuple[int, int]:
    start = key.end()
    if key["tag"]:
        element = _ELEMENT.match(data, start) if data.endswith((b"<", b":"), 0, key.start()) else None
        return element.span(1) if element else (start, start)
    if quoted := _QUOTED.match(data, start):
        return quoted.span(quoted.lastindex or 0)
    if block := _YAML_BLOCK.match(data, start):
        return block.span()
    ends_line = key["pair"] or (key["sign"] == b":" and key["gap"])
    extent = _LITERAL if key["quote"] else _REST_OF_LINE if ends_line else _WORD
    nested_end = _end_of_nesting(data, start) if data.startswith((b"{", b"["), start) else start
    rest = extent.match(data, nested_end)
    end = rest.end() if rest else nested_end
    return (start, start) if _NO_VALUE.fullmatch(data, start, end) else (start, end)


def _end_of_nesting(data: bytes, start: int) -> int:
    depth = 0
    for token in _NESTING.finditer(data, start):
        depth += (token[0] in (b"{", b"[")) - (token[0] in (b"}", b"]"))
        if not depth:
            return token.end()
    return len(data)
