"""Ed25519 signatures on JSON objects.

A signature covers the object without `signature`, with sorted keys and no spaces. So it survives a log collector.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mcp_sidecar.model.errors import UsageError

Signed = dict[str, Any]

_canonical = msgspec.json.Encoder(order="sorted").encode
_PUBLIC_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]*-----END PUBLIC KEY-----")
_MAKE_ONE = "make one with `openssl genpkey -algorithm ed25519`"


class Signer:
    def __init__(self, pem: bytes) -> None:
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise UsageError(f"--signing-key is not an unencrypted PEM private key: {_MAKE_ONE}") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise UsageError(f"--signing-key is not an Ed25519 key: {_MAKE_ONE}")
        self._key = key
        public = key.public_key()
        self.key_id = _id_of(public)
        self.public_pem = public.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ).decode()

    def sign(self, content: msgspec.Struct) -> Signed:
        members: Signed = msgspec.to_builtins(content) | {"signed_by": self.key_id}
        return members | {"signature": self._key.sign(_canonical(members)).hex()}


class PublicKeys:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._keys = {_id_of(key): key for path in paths for key in _read_public_keys(path)}

    def fault(self, signed: Signed) -> tuple[str, str] | None:
        """The kind of problem and its message, unless one of these keys signed it as it is."""
        members = dict(signed)
        signature = members.pop("signature", None)
        key_id = members.get("signed_by")
        if not isinstance(signature, str) or not isinstance(key_id, str):
            return "altered", "is not signed"
        if key_id not in self._keys:
            return "no_key", f"names the key {key_id[:16]}, which is not one of those given"
        try:
            self._keys[key_id].verify(bytes.fromhex(signature), _canonical(members))
        except (InvalidSignature, ValueError):
            return "altered", "does not match its signature"
        return None


def new_private_pem() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_text(path: Path) -> bytes:
    """As UTF-8 without a byte order mark. PowerShell's `>` writes UTF-16."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    is_utf_16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace").encode()


def _read_public_keys(path: Path) -> list[Ed25519PublicKey]:
    refusal = UsageError(f"{path} is not an Ed25519 public key in PEM: `mcp-sidecar hub public-key` prints the hub's")
    try:
        keys = [serialization.load_pem_public_key(pem) for pem in _PUBLIC_PEM.findall(read_text(path))]
    except (ValueError, UnsupportedAlgorithm):
        raise refusal from None
    if not (usable := [key for key in keys if isinstance(key, Ed25519PublicKey)]):
        raise refusal
    return usable


def _id_of(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]
