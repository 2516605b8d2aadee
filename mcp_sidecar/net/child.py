"""A stdio server as a child process, in a process group of its own that ends with it."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.budget import Budget
from mcp_sidecar.net.lines import LineReader
from mcp_sidecar.net.spawn import adopt_orphans, require_program, server_environment, spawn_options

log = logging.getLogger(__name__)

EXIT_GRACE = 2.0  # after its stdin closes, and again after SIGTERM
_POLL_SECONDS = 0.02
_REAP_SECONDS = 1.0
_LONG_LINE = 1 << 20
_STDIN = 0
_STDOUT = 1
_STDERR = 2

OnLine = Callable[[bytes, bool], None]


class Masker(Protocol):
    def feed(self, chunk: bytes) -> bytes: ...

    def flush(self) -> bytes: ...


class _Unmasked:
    """Only ends an unfinished last line."""

    def __init__(self) -> None:
        self._is_mid_line = False

    def feed(self, chunk: bytes) -> bytes:
        self._is_mid_line = not chunk.endswith(b"\n")
        return chunk

    def flush(self) -> bytes:
        return b"\n" if self._is_mid_line else b""


class Launcher:
    """Starts any number of children from one command. Without `new_masker`, their stderr is passed on as it is."""

    def __init__(
        self,
        command: Sequence[str],
        new_masker: Callable[[], Masker] | None,
        write_stderr: Callable[[bytes], None],
        health: Health,
    ) -> None:
        require_program(command)
        adopt_orphans()
        self.new_masker: Callable[[], Masker] = new_masker or _Unmasked
        self.write_stderr = write_stderr
        self.health = health
        self.reading_long_line: Child | None = None
        self._command = command
        # SIGKILL cannot be passed on, and it is a client's last resort for a server that hangs.
        self._options: dict[str, Any] = spawn_options(signal.SIGKILL) | {"env": server_environment()}

    async def launch(self, on_line: OnLine, max_line: int, budget: Budget | None = None) -> "Child":
        try:
            _, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: Child(self, on_line, max_line, budget),
                *self._command,
                **self._options,
            )
        except OSError as error:
            raise UsageError(f"cannot run {self._command[0]}: {error.strerror}") from None
        return child

    def stray(self, line: bytes) -> None:
        self.health.stray_lines += 1
        log.warning(
            "the server wrote a line that is not JSON-RPC to stdout: %s", line.decode(errors="replace").rstrip()
        )


class Child(asyncio.SubprocessProtocol):
    def __init__(self, launcher: Launcher, on_line: OnLine, max_line: int, budget: Budget | None) -> None:
        """Its unread input and its unfinished line of output count against `budget`."""
        self._launcher = launcher
        self._on_line = on_line
        self._budget = budget
        self._held = 0
        self._lines = LineReader(max_line)
        self._masker = launcher.new_masker()
        self._open_outputs = {_STDOUT, _STDERR}
        self._is_paused = False
        self._has_exited = asyncio.Event()
        self.can_write = asyncio.Event()
        self.can_write.set()
        self.stdout_closed = asyncio.Future[None]()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(_STDIN))
        self._stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(_STDOUT))
        self._group = self._transport.get_pid()
        self._launcher.health.children += 1
        # Its exit status, once its output is read and its group is gone.
        self.ended = asyncio.ensure_future(self._clean_up())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            for line, is_whole in self._lines.feed(data):
                self._on_line(line, is_whole)
            if self._budget and (self._held or self._lines.buffered):
                self._update_budget()
                self._wait_for_room()
        elif masked := self._masker.feed(data):
            self._launcher.write_stderr(masked)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDIN:
            self.can_write.set()
        elif fd in self._open_outputs:
            self._open_outputs.remove(fd)
            if fd == _STDOUT:
                for line, is_whole in self._lines.flush():
                    self._on_line(line, is_whole)
                self.stdout_closed.set_result(None)
            elif masked := self._masker.flush():
                self._launcher.write_stderr(masked if masked.endswith(b"\n") else masked + b"\n")

    def process_exited(self) -> None:
        self._has_exited.set()

    def pause_writing(self) -> None:
        self.can_write.clear()

    def resume_writing(self) -> None:
        self.can_write.set()
        self._update_budget()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)
            if not self.can_write.is_set():
                self._update_budget()

    def _update_budget(self) -> None:
        if self._budget:
            held = self._lines.buffered + (0 if self.can_write.is_set() else self.unwritten)
            self._budget.add(held - self._held)
            self._held = held

    def _wait_for_room(self) -> None:
        """While the budget is spent, only one child at a time goes on with a long line."""
        launcher = self._launcher
        reader = launcher.reading_long_line
        if self._budget is None or not self._budget.is_spent or self._lines.buffered < _LONG_LINE:
            self.pause_output(False)
        elif reader is None or reader is self or reader._lines.buffered < _LONG_LINE:
            launcher.reading_long_line = self
            self.pause_output(False)
        else:
            self.pause_output(True)
            asyncio.get_running_loop().call_later(_POLL_SECONDS, self._wait_for_room)

    @property
    def unwritten(self) -> int:
        return 0 if self._stdin.is_closing() else self._stdin.get_write_buffer_size()

    def pause_output(self, is_paused: bool) -> None:
        if is_paused != self._is_paused and not self._stdout.is_closing():
            self._is_paused = is_paused
            (self._stdout.pause_reading if is_paused else self._stdout.resume_reading)()

    def close_stdin(self) -> None:
        self._stdin.close()

    def send_signal(self, number: int) -> bool:
        """To the whole group. Returns whether anyone was left in it."""
        try:
            os.killpg(self._group, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def stop(self) -> int:
        """The specification's order: close stdin, then SIGTERM, then SIGKILL."""
        self.close_stdin()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_exited.wait(), EXIT_GRACE)
                break
            self.send_signal(number)
        return await asyncio.shield(self.ended)

    async def _clean_up(self) -> int:
        while not self._has_exited.is_set():
            self._reap_orphans()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_exited.wait(), _REAP_SECONDS)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.send_signal(number):
                await self._wait_until(self._is_group_gone)
        while self._is_paused and _STDOUT in self._open_outputs:  # a slow client has yet to read the rest
            await asyncio.sleep(_POLL_SECONDS)
        await self._wait_until(lambda: not self._open_outputs)  # a process that left the group may hold them open
        for fd in (_STDIN, _STDOUT, _STDERR):
            self.pipe_connection_lost(fd, None)
        self._update_budget()
        status = self._transport.get_returncode()
        self._transport.close()
        self._launcher.health.children -= 1
        return status or 0

    def _reap_orphans(self) -> None:
        """Reaps the orphans that we adopted while the child lives. Its own status is left for the event loop."""
        if sys.platform == "linux":
            with contextlib.suppress(ChildProcessError):
                peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
                while (dead := os.waitid(os.P_PGID, self._group, peek)) and dead.si_pid != self._group:
                    os.waitpid(dead.si_pid, 0)

    def _is_group_gone(self) -> bool:
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-self._group, os.WNOHANG)[0]:
                pass
        return not self.send_signal(0)

    @staticmethod
    async def _wait_until(condition: Callable[[], bool]) -> None:
        for _ in range(int(EXIT_GRACE / _POLL_SECONDS)):
            if condition():
                return
            await asyncio.sleep(_POLL_SECONDS)
