"""How every child process is started: in a process group of its own, and bound to end with us."""

import ctypes
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from mcp_sidecar.model.errors import UsageError

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def require_program(command: Sequence[str]) -> None:
    if shutil.which(command[0]) is None:
        program, *rest = command[0].split() or [""]
        if rest and shutil.which(program):  # the rest may hold a secret, so it is not shown
            raise UsageError(f"{program} and its arguments were given as one word: give each apart, without quotes")
        raise UsageError(f"cannot run {command[0]}: it is not an executable file, nor one on PATH")


def server_environment() -> dict[str, str]:
    """Ours, less our own settings. They hold the audit key and tokens, which a server must not have."""
    return {name: value for name, value in os.environ.items() if not name.startswith("MCP_SIDECAR_")}


def spawn_options(on_our_death: signal.Signals) -> dict[str, Any]:
    """For asyncio's subprocess functions. On Linux, the child gets that signal even if we are killed outright."""
    if sys.platform != "linux":
        return {"start_new_session": True}
    set_signal = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(on_our_death), 0, 0, 0)
    return {"start_new_session": True, "preexec_fn": set_signal}


def adopt_orphans() -> None:
    """A child's orphans become our children, so that they are reaped in a container that has no init."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
