"""Stand-ins that only someone with the key can link to a value."""

import hmac


def subkey(key: bytes, purpose: str) -> bytes:
    return hmac.digest(key, f"subkey\0{purpose}".encode(), "sha256")


def keyed_hash(key: bytes, purpose: str, value: str) -> str:
    """`purpose` keeps the hashes of one value apart, and all of them apart from the audit chain's."""
    return hmac.digest(key, f"{purpose}\0{value}".encode(errors="surrogatepass"), "sha256")[:8].hex()


def pseudonym(key: bytes, subject: str) -> str:
    return f"anon:{keyed_hash(key, 'subject', subject)}"
