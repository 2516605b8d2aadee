"""Stand-ins that only the holder of the key can link to a value."""

import hmac


def keyed_hash(key: bytes, purpose: str, value: str) -> str:
    """`purpose` keeps the hashes of one value apart, and all of them apart from the audit chain's."""
    return hmac.digest(key, f"{purpose}\0{value}".encode(errors="surrogatepass"), "sha256")[:8].hex()


def pseudonym(key: bytes, subject: str) -> str:
    return f"anon:{keyed_hash(key, 'subject', subject)}"
