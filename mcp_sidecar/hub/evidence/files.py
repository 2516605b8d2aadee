"""An export and its signed manifest, as files."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from mcp_sidecar.hub.evidence.checker import Checker, Evidence
from mcp_sidecar.hub.evidence.signing import PublicKeys, Signed, read_text
from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.query.manifest import manifest_path

_BLOCK_BYTES = 1 << 20
_decode = msgspec.json.Decoder(Signed).decode


def manifest_pieces(manifest: bytes, statements: Iterable[bytes]) -> Iterator[bytes]:
    """The manifest's file: its signed members, and then the statements, one a line."""
    yield msgspec.json.format(manifest).removesuffix(b"\n}") + b',\n  "statements": ['
    for at, statement in enumerate(statements):
        yield (b",\n    " if at else b"\n    ") + statement.strip()
    yield b"\n  ]\n}\n"


def check_export(path: Path, keys: PublicKeys, kept_elsewhere: Iterable[Signed]) -> Evidence:
    manifest, statements = _read_manifest(manifest_path(path))
    checker = Checker(keys, str(path), is_csv=manifest.get("format") == "csv")
    # The manifest's signature is checked at the end, so nothing in it can be relied on to have the right type yet.
    numbers = [statement.get("number") for statement in statements]
    last = manifest.get("last_checkpoint")
    before_data = numbers.index(last) + 1 if last in numbers else len(numbers)
    for statement in statements[:before_data]:
        checker.add_statement(statement)
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            checker.add_data(b"")
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise UsageError(f"{path} has been saved as UTF-16: use the file as it was exported")
                checker.add_data(block)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    for statement in statements[before_data:]:
        checker.add_statement(statement)
    return checker.finish(manifest, kept_elsewhere)


def statements_in(path: Path) -> list[Signed]:
    """From an earlier manifest, the hub's log, or the output of `hub checkpoints`."""
    if path.name.endswith(".manifest.json"):
        return _read_manifest(path)[1]
    found = []
    for line in read_text(path).splitlines():
        try:
            signed = _decode(line[line.find(b"{") :])
        except ValueError:
            continue
        if "signature" in signed:
            found.append(signed)
    if not found:
        raise UsageError(f"{path} has no signed statements: expected the hub's stdout, or an export's manifest")
    return found


def _read_manifest(path: Path) -> tuple[Signed, list[Signed]]:
    try:
        manifest = _decode(read_text(path))
        return manifest, msgspec.convert(manifest.pop("statements", []), list[Signed])
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a manifest: {error}") from None
