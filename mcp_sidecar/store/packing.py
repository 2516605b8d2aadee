"""A batch of JSON lines as one compressed value."""

import sys
from collections.abc import Iterator, Sequence

import msgspec

from mcp_sidecar.model.event import Event

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# What most records have in common, so that a quiet server's batches of one call shrink too.
# It is part of the store's format: changing one byte makes every stored batch unreadable.
_COMMON = zstd.ZstdDict(
    b'"event":"protocol.initialized""event":"server.discover""event":"task.created""event":"tool.input_required"'
    b'"event":"request.finished""method":"tasks/get""method":"tools/list""task_ref":"","session_ref":"","run_id":"'
    b'"event":"tool.rejected""outcome":"invalid_input","reason":"invalid_arguments","violations":[{"path":"'
    b'","keyword":"required"}],"outcome":"tool_error","reason":"is_error","transport":"stdio","2025-11-25"'
    b'"integer""number""boolean""array""object""string""capabilities":["elicitation","sampling","roots"],'
    b'{"schema":1,"event":"tool.started","time":"20Z","server":"","instance":"","server_version":"","trace_id":"'
    b'","span_id":"","call_id":"","request_id":"","rpc_id":"","method":"tools/call","tool":"'
    b'","protocol_version":"2026-07-28","transport":"http","client":"","client_version":"","subject":"","tenant":"'
    b'","scopes":[""],"identity":"claimed","identity":"verified","arguments":{"'
    b'"},"outcome":"success","reason":"ok","decision":"allow","duration_ms":,"server_ms":,"wait_ms":0.0,"rounds":0,'
    b'"http_status":200,"request_bytes":,"response_bytes":,"content_types":["text"],"seq":,"mac":"'
    b'"}\n{"schema":1,"event":"tool.finished","time":"20',
    is_raw=True,
)
# A line is most like those just before it, so a window of 64 KiB packs nearly as well as a larger one, in less memory.
_FOR_MANY: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.window_log: 16}
_decoder = msgspec.json.Decoder(Event)


class Packer:
    def __init__(self) -> None:
        self._for_few = zstd.ZstdCompressor(level=1, zstd_dict=_COMMON.as_digested_dict)
        self._for_many = zstd.ZstdCompressor(options=_FOR_MANY)  # quicker, and a large batch is its own dictionary

    def pack(self, lines: Sequence[bytes], count: int | None = None) -> bytes:
        """Give `count` if some of the lines are joined already."""
        compressor = self._for_few if (count or len(lines)) < 64 else self._for_many
        return compressor.compress(b"\n".join(lines), zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(packed: bytes) -> list[bytes]:
    """Raises ValueError if the batch is damaged."""
    try:
        return zstd.decompress(packed, _COMMON).split(b"\n")
    except (zstd.ZstdError, TypeError) as error:
        raise ValueError(str(error)) from None


def events_in(packed: bytes) -> Iterator[Event | None]:
    """With None for a line, or a whole batch, that is damaged."""
    try:
        lines = unpack(packed)
    except ValueError:
        yield None
        return
    for line in lines:
        try:
            yield _decoder.decode(line)
        except ValueError:
            yield None
