"""A stdio server as a child process, in a process group of its own that ends with it."""

import asyncio
import contextlib
import ctypes
import logging
import os
import shutil
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, cast

from mcp_sidecar.model.errors import UsageError
from mcp_sidecar.model.health import Health
from mcp_sidecar.net.lines import LineReader

log = logging.getLogger(__name__)

EXIT_GRACE = 2.0  # after its stdin closes, and again after SIGTERM
_POLL_SECONDS = 0.02
_REAP_SECONDS = 1.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_STDIN, _STDOUT, _STDERR = 0, 1, 2

OnLine = Callable[[bytes, bool], None]


class Masker(Protocol):
    def feed(self, chunk: bytes) -> bytes: ...

    def flush(self) -> bytes: ...


class Launcher:
    def __init__(
        self,
        command: Sequence[str],
        new_masker: Callable[[], Masker],
        write_stderr: Callable[[bytes], None],
        health: Health,
    ) -> None:
        if shutil.which(command[0]) is None:
            program, *rest = command[0].split() or [""]
            if rest and shutil.which(program):  # the rest may hold a secret
                raise UsageError(f"{program} and its arguments were given as one word: give each apart, without quotes")
            raise UsageError(f"cannot run {command[0]}: it is not an executable file, nor one on PATH")
        self._command, self.new_masker, self.write_stderr, self.health = command, new_masker, write_stderr, health
        # Our own settings hold the audit key, which the audited must not have.
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("MCP_SIDECAR_")}
        self._before_exec: Callable[[], object] | None = None
        if sys.platform == "linux":
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # a child's orphans become ours, to reap where no init would
            # SIGKILL cannot be passed on, and it is a client's last resort for a server that hangs.
            self._before_exec = partial(prctl, _PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)

    async def launch(self, on_line: OnLine, max_line: int) -> "Child":
        try:
            _, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: Child(self, on_line, max_line),
                *self._command,
                env=self._environment,
                start_new_session=True,
                preexec_fn=self._before_exec,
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
    def __init__(self, launcher: Launcher, on_line: OnLine, max_line: int) -> None:
        self._launcher, self._on_line = launcher, on_line
        self._lines, self._masker = LineReader(max_line), launcher.new_masker()
        self._open_outputs = {_STDOUT, _STDERR}
        self._is_paused = False
        self._has_exited, self.can_write = asyncio.Event(), asyncio.Event()
        self.can_write.set()
        self.on_stdout_closed: Callable[[], None] = lambda: None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(_STDIN))
        self._stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(_STDOUT))
        self._group = self._transport.get_pid()
        self._launcher.health.children += 1
        # Its exit status, once its output is read and its group is gone.
        self.ended = asyncio.ensure_future(self._wind_up())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            for line, is_whole in self._lines.feed(data):
                self._on_line(line, is_whole)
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
                self.on_stdout_closed()
            elif masked := self._masker.flush():
                self._launcher.write_stderr(masked if masked.endswith(b"\n") else masked + b"\n")

    def process_exited(self) -> None:
        self._has_exited.set()

    def pause_writing(self) -> None:
        self.can_write.clear()

    def resume_writing(self) -> None:
        self.can_write.set()

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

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

    async def _wind_up(self) -> int:
        while not self._has_exited.is_set():
            self._reap_orphans()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_exited.wait(), _REAP_SECONDS)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.send_signal(number):
                await self._wait_until(self._is_group_gone)
        while self._is_paused and _STDOUT in self._open_outputs:  # its last words are for a slow reader
            await asyncio.sleep(_POLL_SECONDS)
        await self._wait_until(lambda: not self._open_outputs)  # one who left the group may hold them for ever
        for fd in (_STDIN, _STDOUT, _STDERR):
            self.pipe_connection_lost(fd, None)
        status = self._transport.get_returncode()
        self._transport.close()
        self._launcher.health.children -= 1
        return status or 0

    def _reap_orphans(self) -> None:
        """Those that were handed to us while the child lives. Its own status is left for the event loop."""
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
