"""Masks a child's stderr, which arrives in arbitrary chunks and may repeat the child's own secrets."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from mcp_sidecar.redaction.echoes import DISTINCTIVE, SHORTEST_SECRET, Echoes
from mcp_sidecar.redaction.keys import SecretKeys
from mcp_sidecar.redaction.patterns import PEM_BEGIN, Finding
from mcp_sidecar.redaction.redactor import Redactor
from mcp_sidecar.redaction.scanner import LOOKAHEAD
from mcp_sidecar.redaction.urls import secrets_in_path

_LONGEST_HELD = 32 * LOOKAHEAD
_LONGEST_PEM_LINES = 256
_PEM_EDGE = re.compile(f"({PEM_BEGIN})|-----END".encode())
_PEM_BODY = re.compile(rb"[A-Za-z0-9+/]{40}|[A-Za-z0-9+/]{16}$|=$")
_URL_SECRET = re.compile(r"://(?:[^\s/:@]*+:)?([^\s/]+)@")
_URL_PATH = re.compile(r"""https?://[^\s/]*+(/[^\s?#"']*+)""")
_NAMED_VALUE = re.compile(r"""(?<![\w.-])([\w.-]++)["']?(?:=|: ?)["']?+(?=((?:(?:Bearer|Basic) )?[^\s"'&;]{1,4096}))""")
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +", re.IGNORECASE)
_NO_SECRET = re.compile(r"true|false|none|null|(?:enabl|disabl|requir)ed", re.IGNORECASE)


class StreamMasker:
    """A line is held until it ends. Bytes that are no secret pass unchanged, UTF-8 or not."""

    def __init__(self, redactor: Redactor, secrets: Sequence[str]) -> None:
        self._scanner = redactor.scanner
        lines = [line.strip() for secret in secrets if "\n" in secret for line in secret.splitlines()]
        self._echoes = Echoes([*secrets, *(line for line in lines if len(line) >= DISTINCTIVE and line[:5] != "-----")])
        self._held = bytearray()
        self._already_written = 0  # of `_held`: the end of a long line's last part, kept as context
        self._inside_secret = False  # in a secret that is too long to hold, and is masked up to the end of its line
        self._pem_lines_left = 0
        self._after_pem_body = False

    def feed(self, chunk: bytes) -> bytes:
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        written = self._lines(chunk[:end]) if end else b""
        if not self._inside_secret:
            self._held += chunk[end:]
        return written + self._part_of_line() if len(self._held) > _LONGEST_HELD else written

    def flush(self) -> bytes:
        """What is still held, for when the stream has ended."""
        return self._lines(b"")

    def _find(self, data: bytes) -> list[Finding]:
        return self._scanner.find(data, self._echoes, keep_sign_in_links=True)

    def _lines(self, rest: bytes) -> bytes:
        if self._inside_secret:
            rest = rest[len(rest.splitlines()[0]) :] if rest else rest
        data = bytes(self._held) + rest
        skip = self._already_written
        self._held = bytearray()
        self._already_written = 0
        self._inside_secret = False
        if not self._pem_lines_left and not self._find(data):
            return data[skip:]
        skips = itertools.chain([skip], itertools.repeat(0))
        return b"".join(map(self._line, data.splitlines(keepends=True), skips))

    def _line(self, line: bytes, skip: int) -> bytes:
        text = line.rstrip(b"\r\n")
        if not text:
            return line
        # Log prefixes and other threads' lines may come between the lines of a key. Its last line can be short.
        in_pem = self._pem_lines_left > 0
        was_body = self._after_pem_body
        self._after_pem_body = in_pem and _PEM_BODY.search(text) is not None
        self._pem_lines_left -= in_pem
        self._track_pem(text)
        if self._after_pem_body or (self._pem_lines_left and was_body):
            masked = self._scanner.marker("private_key").encode()
        else:
            masked = self._scanner.apply(text, self._find(text), skip, len(text))
        return masked + line[len(text) :]

    def _track_pem(self, text: bytes) -> None:
        for edge in _PEM_EDGE.finditer(text):
            self._pem_lines_left = _LONGEST_PEM_LINES if edge[1] else 0

    def _part_of_line(self) -> bytes:
        data = bytes(self._held)
        found = [(0, len(data), "private_key")] if self._pem_lines_left else self._find(data)
        self._track_pem(data)
        cut = len(data) - LOOKAHEAD
        cut = next((end for start, end, _ in found if start < cut < end), cut)
        written = self._scanner.apply(data, found, self._already_written, cut)
        self._inside_secret = cut == len(data)
        self._already_written = 0 if self._inside_secret else LOOKAHEAD
        del self._held[: cut - self._already_written]
        return written


def secrets_in_environment(env: Mapping[str, str], argv: Sequence[str], keys: Sequence[str] = ()) -> tuple[str, ...]:
    """The secrets that a child is given. `keys` are the operator's `--redact-key` words."""
    is_credential = SecretKeys(keys).is_credential
    flags = [
        (flag, value) for flag, value in itertools.pairwise(argv) if flag[:1] == "-" != value[:1] and "=" not in flag
    ]
    assigned = [(name, value) for name, _, value in (argument.partition("=") for argument in argv) if "/" not in name]
    # These only look like secrets by their names: PWD is the working directory, and the others describe the desktop.
    variables = [pair for pair in env.items() if pair[0] not in ("PWD", "DESKTOP_SESSION") and pair[0][:4] != "XDG_"]

    def candidates() -> Iterator[str]:
        yield from (value for name, value in variables + flags + assigned if is_credential(name))
        for text in (*env.values(), *argv):
            yield from (form for secret in _URL_SECRET.findall(text) for form in (secret, unquote(secret)))
            yield from (secret for path in _URL_PATH.findall(text) for secret in secrets_in_path(path))
            yield from (value for name, value in _NAMED_VALUE.findall(text) if is_credential(name))

    secrets = (_SCHEME.sub("", candidate.strip()) for candidate in candidates())
    return tuple(dict.fromkeys(s for s in secrets if len(s) >= SHORTEST_SECRET and not _NO_SECRET.fullmatch(s)))
