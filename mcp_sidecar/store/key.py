"""The key behind the audit chain and the keyed hashes."""

import contextlib
import hashlib
import logging
import os
import re
import secrets
import tempfile
from pathlib import Path

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.settings import Settings

log = logging.getLogger(__name__)

KEY_FILE = "key"
_AS_CREATED = re.compile(rb"[0-9a-f]{64}\s*")


def load_key(settings: Settings) -> bytes:
    """The supplied key, else the state folder's, which is made on first use."""
    if key := supplied_key(settings):
        return key
    path = settings.state_dir / KEY_FILE
    try:
        if not path.exists():
            _create(path)
        key = read_key(path)
        if not _AS_CREATED.fullmatch(path.read_bytes()):
            log.warning(
                "%s is not the 64 hex digits that the sidecar writes. If it is damaged, restore it, or earlier records "
                "cannot be verified; if it is a key of your own, name it with --key-file",
                path,
            )
        return key
    except (OSError, UsageError) as error:
        log.warning(
            "using a temporary key, so this run's records cannot be verified; set --key or --key-file: %s", error
        )
        return derive_key(secrets.token_hex())


def supplied_key(settings: Settings) -> bytes | None:
    if settings.key and settings.key_file:
        raise UsageError("both --key and --key-file are set: keep one")
    if settings.key_file:
        return read_key(settings.key_file)
    return derive_key(settings.key) if settings.key else None


def read_key(path: Path) -> bytes:
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise UsageError(f"cannot read the key in {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the key in {path} is not UTF-8 text: make one with `openssl rand -hex 32`") from None
    if not text:
        raise UsageError(f"the key file {path} is empty: make a key with `openssl rand -hex 32`")
    if "\0" in text:
        log.warning("the key in %s has zero bytes, so the file is probably damaged or saved as UTF-16", path)
    return derive_key(text)


def derive_key(text: str) -> bytes:
    return hashlib.sha256(os.fsencode(text)).digest()


def _create(path: Path) -> None:
    """Sidecars may start together. A hard link appears whole, and only the first succeeds, so all read one key."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".key-") as draft:
        draft.write(secrets.token_hex() + "\n")
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
