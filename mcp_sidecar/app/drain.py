"""How `mcp-sidecar drain` reaches the running sidecar.

Not over the admin port, which changes nothing, but over an abstract unix socket named after it. That needs no writable
file, and reaches no further than the pod.
"""

import asyncio
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable

from mcp_sidecar.model.errors import UsageError

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


def _socket_name(admin_port: int) -> str:
    return f"\0mcp-sidecar-drain-{admin_port}"


async def serve_drain(admin_port: int, drain: Callable[[float], Awaitable[int]]) -> asyncio.Server | None:
    """`drain` takes a timeout, and returns how many connections are still busy."""
    if sys.platform != "linux":
        return None

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        try:
            if _CREDENTIALS.unpack(peer)[1] in (0, os.geteuid()):
                writer.write(b"%d\n" % await drain(float(await reader.readline())))
        except (ValueError, OSError):
            pass
        finally:
            writer.close()

    listening = socket.socket(socket.AF_UNIX)
    try:
        listening.bind(_socket_name(admin_port))
    except OSError:  # another sidecar has this port on another address
        listening.close()
        return None
    return await asyncio.start_unix_server(answer, sock=listening)


def request_drain(admin_port: int, timeout: float) -> int:
    """Returns how many connections were still busy at the timeout."""
    if sys.platform != "linux":
        raise UsageError("drain works on Linux only; elsewhere, send the sidecar SIGTERM")
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(timeout + 5)
        try:
            channel.connect(_socket_name(admin_port))
            channel.sendall(b"%f\n" % timeout)
            return int(channel.recv(64))
        except ConnectionRefusedError:
            raise UsageError(
                f"no sidecar with admin port {admin_port} runs here; name its address with --admin"
            ) from None
        except (OSError, ValueError):
            raise UsageError("the sidecar did not answer; run drain as the user that it runs as") from None
