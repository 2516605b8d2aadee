"""A program that fetches one JWKS and ends, so that the proxy never holds an HTTP client's 8 MiB.

It reads the URL from stdin, since that may hold a key, and writes `{"keys": [...]}` or `{"error": "..."}` to stdout.
"""

import asyncio
import contextlib
import json
import sys
from typing import Any

import aiohttp

_TIMEOUT_SECONDS = 10
_LARGEST_JWKS = 1 << 20


async def _fetch(url: str) -> list[Any]:
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
    async with (
        aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
        session.get(url, allow_redirects=False) as response,  # a redirect could lead from https to http
    ):
        if response.status != 200:
            raise ValueError(f"HTTP {response.status}")
        body = bytearray()
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > _LARGEST_JWKS:
                raise ValueError("the reply is over 1 MiB")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return list(json.loads(body)["keys"])
    raise ValueError("the reply is no JWKS: use the issuer's jwks_uri")


def main() -> None:
    try:
        print(json.dumps({"keys": asyncio.run(_fetch(sys.stdin.read()))}))
    except Exception as error:
        print(json.dumps({"error": str(error) or type(error).__name__}))


if __name__ == "__main__":
    main()
