"""Load from Python, for what wrk cannot do: an even rate, and calls that take several requests."""

import gc
import itertools
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence

import httptools

from benchmarks.messages import INITIALIZE, INITIALIZED, post
from benchmarks.rig import PATIENCE, BenchmarkError

# The requests of the call with this number.
Script = Callable[[int], Sequence[bytes]]

numbers = itertools.count(1)


class Connection(socket.socket):
    def __init__(self, port: int) -> None:
        super().__init__()
        self.connect(("127.0.0.1", port))
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self.session = ""
        self.remaining: Iterator[bytes] = iter(())

    def ask(self, request: bytes) -> None:
        self._answered, self._opening = False, b""
        self.asked_at = time.perf_counter()
        self.sendall(request)

    def read(self) -> bool:
        """Reads what has come, and says whether the reply is whole."""
        if not (data := self.recv(2**16)):
            raise BenchmarkError("a connection was closed under load")
        self._parser.feed_data(data)
        if self._answered and (self._parser.get_status_code() >= 300 or b'"error":' in self._opening):
            raise BenchmarkError(f"a call failed with {self._parser.get_status_code()}: {self._opening!r}")
        return self._answered

    def exchange(self, request: bytes) -> None:
        self.ask(request)
        while not _ready([self], PATIENCE)[0].read():
            pass

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"mcp-session-id":
            self.session = value.decode()

    def on_body(self, body: bytes) -> None:
        self._opening = self._opening or body[:200]

    def on_message_complete(self) -> None:
        self._answered = True


def open_session(port: int) -> dict[str, str]:
    """Shakes hands, and returns the header that names the session."""
    with Connection(port) as connection:
        connection.exchange(post(INITIALIZE))
        headers = {"Mcp-Session-Id": connection.session}
        connection.exchange(post(INITIALIZED, headers))
    return headers


def flat_out(port: int, script: Script, seconds: float, connections: int = 32) -> int:
    """Keeps every connection busy, lets the last calls end, and returns how many were made."""
    deadline = time.monotonic() + seconds
    return _keep_busy(port, script, connections, lambda calls: calls > 0 and time.monotonic() > deadline)


def exactly(port: int, script: Script, count: int) -> int:
    return _keep_busy(port, script, 32, lambda calls: calls == count)


def _keep_busy(port: int, script: Script, connections: int, is_enough: Callable[[int], bool]) -> int:
    calls = 0
    busy = {connection.fileno(): connection for connection in (Connection(port) for _ in range(connections))}
    with select.epoll() as poller:
        for connection in busy.values():
            poller.register(connection, select.EPOLLIN)
        free = list(busy.values())
        while True:
            for connection in free:
                if (request := next(connection.remaining, None)) is None:
                    if is_enough(calls):
                        busy.pop(connection.fileno()).close()
                        continue
                    calls += 1
                    connection.remaining = iter(script(next(numbers)))
                    request = next(connection.remaining)
                connection.ask(request)
            if not busy:
                return calls
            if not (ready := poller.poll(PATIENCE)):
                raise BenchmarkError(f"no answer for {PATIENCE} s")
            free = [busy[descriptor] for descriptor, _ in ready if busy[descriptor].read()]


def steady(port: int, requests: Sequence[bytes], rate: int) -> list[float]:
    """Round trips in seconds. Each request leaves on time, on a free connection; a wait for one counts as latency."""
    free, busy, round_trips = [Connection(port) for _ in range(64)], list[Connection](), []
    gc.disable()
    start, sent, all_busy_until = time.perf_counter(), 0, 0.0
    while busy or sent < len(requests):
        due = start + sent / rate
        wait = due - time.perf_counter() if free and sent < len(requests) else PATIENCE
        if wait <= 0:
            busy.append(free.pop())
            busy[-1].ask(requests[sent])
            busy[-1].asked_at -= max(all_busy_until - due, 0)
            sent += 1
        for connection in _ready(busy, max(wait, 0)):
            if connection.read():
                round_trips.append(time.perf_counter() - connection.asked_at)
                if not free:
                    all_busy_until = time.perf_counter()
                busy.remove(connection)
                free.append(connection)
    gc.enable()
    for connection in free:
        connection.close()
    return round_trips


def _ready(connections: list[Connection], timeout: float) -> list[Connection]:
    # select() takes microseconds, where epoll rounds a wait up to a millisecond.
    ready, _, _ = select.select(connections, [], [], timeout)
    if not ready and timeout == PATIENCE:
        raise BenchmarkError(f"no answer for {PATIENCE} s")
    return ready
