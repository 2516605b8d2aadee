"""Decodes a bounded copy of a compressed body, so that it can be classified."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

# Takes a chunk and the most output wanted.
_Step = Callable[[bytes, int], bytes]
_ZSTD_WINDOW_LOG = 23  # 8 MiB, the most that HTTP allows (RFC 9659)
# Each new frame costs a decoder and a copy of the rest of the chunk, so a run of empty ones is a bomb too.
_FRAME_COST = 16384
_MOST_COST = 64 << 20


class Undecodable(Exception):
    """An unknown coding, corrupt data, or more output than allowed."""


def _frame_by_frame(new_decoder: Callable[[], Any]) -> _Step:
    decoder = new_decoder()

    def step(chunk: bytes, limit: int) -> bytes:
        nonlocal decoder
        parts = []
        cost = 0
        while chunk and limit > 0:
            if decoder.eof:
                decoder = new_decoder()
                cost = cost + _FRAME_COST + len(chunk)
            if cost > _MOST_COST:
                raise Undecodable
            parts.append(decoder.decompress(chunk, limit))
            chunk = decoder.unused_data
            limit = limit - len(parts[-1])
        return b"".join(parts)

    return step


def _deflate() -> _Step:
    chosen: list[_Step] = []

    def step(chunk: bytes, limit: int) -> bytes:
        if not chosen:  # some servers leave out the zlib wrapper (RFC 9110, 8.4.1.2)
            bits = zlib.MAX_WBITS if chunk[0] & 0x0F == 8 else -zlib.MAX_WBITS
            chosen.append(_frame_by_frame(lambda: zlib.decompressobj(bits)))
        return chosen[0](chunk, limit)

    return step


def _gzip() -> _Step:
    return _frame_by_frame(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS))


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
    return _frame_by_frame(lambda: zstd.ZstdDecompressor(options=options))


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
