"""Decodes a bounded copy of a compressed body, so that it can be classified."""

import sys
import zlib
from collections.abc import Callable

# Takes a chunk and the most output wanted.
_Step = Callable[[bytes, int], bytes]
_ZSTD_WINDOW_LOG = 23  # 8 MiB, the most that HTTP allows (RFC 9659)


class Undecodable(Exception):
    """An unknown coding, corrupt data, or more output than allowed."""


def _deflate() -> _Step:
    wrapped, bare = zlib.decompressobj(), zlib.decompressobj(-zlib.MAX_WBITS)
    chosen: list[_Step] = []

    def step(chunk: bytes, limit: int) -> bytes:
        if not chosen:  # some servers leave out the zlib wrapper (RFC 9110, 8.4.1.2)
            chosen.append(wrapped.decompress if chunk[0] & 0x0F == 8 else bare.decompress)
        return chosen[0](chunk, limit)

    return step


def _gzip() -> _Step:
    return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress


def _brotli() -> _Step:
    import brotli

    decoder = brotli.Decompressor()
    return lambda chunk, limit: bytes(decoder.process(chunk, output_buffer_limit=limit))


def _zstd() -> _Step:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    options = {int(zstd.DecompressionParameter.window_log_max): _ZSTD_WINDOW_LOG}
    decoder = zstd.ZstdDecompressor(options=options)

    def step(chunk: bytes, limit: int) -> bytes:
        nonlocal decoder
        output = bytearray()
        while chunk and len(output) < limit:  # a stream may be many frames
            output += decoder.decompress(chunk, limit - len(output))
            chunk = decoder.unused_data
            if decoder.eof:
                decoder = zstd.ZstdDecompressor(options=options)
        return bytes(output)

    return step


_CODINGS = {b"gzip": _gzip, b"x-gzip": _gzip, b"deflate": _deflate, b"br": _brotli, b"zstd": _zstd}


class Decoder:
    def __init__(self, content_encoding: bytes) -> None:
        names = [name.strip() for name in content_encoding.lower().split(b",")]
        names = [name for name in reversed(names) if name not in (b"identity", b"")]
        if len(names) > 2 or not set(names) <= _CODINGS.keys():
            raise Undecodable
        self._steps = [_CODINGS[name]() for name in names]

    def decode(self, chunk: bytes, limit: int) -> bytes:
        for step in self._steps:
            try:
                chunk = step(chunk, limit + 1) if chunk else chunk
            except Exception as error:  # each library has an error type of its own
                raise Undecodable from error
            if len(chunk) > limit:
                raise Undecodable
        return chunk
