"""`mcp-sidecar stdio`: stand between a desktop client and its server, for as long as both are there."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Sequence

from mcp_sidecar.app.core import running_core, tune_garbage_collector
from mcp_sidecar.app.names import name_of_command
from mcp_sidecar.net.child import EXIT_GRACE, Child
from mcp_sidecar.net.lines import LineReader
from mcp_sidecar.proxy.standard_streams import Stdin, Stdout
from mcp_sidecar.proxy.stdio import StdioRelay
from mcp_sidecar.redaction.stream import secrets_in_environment
from mcp_sidecar.settings import Settings

log = logging.getLogger(__name__)

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_POLL_SECONDS = 0.1


async def run_wrapper(settings: Settings, command: Sequence[str]) -> int:
    """Returns the child's exit status: negative for a signal."""
    child_secrets = secrets_in_environment(os.environ, command, settings.redact_key)
    async with running_core(settings, name_of_command(command), child_secrets, events_to_stderr=True) as core:
        launcher = core.launcher(command, child_secrets)

        async def is_ready() -> bool:
            return core.health.children > 0

        if urls := await core.open_admin_and_console(is_ready):
            log.info("serving", extra=urls)
        stdout = Stdout(lambda is_paused: child.pause_output(is_paused))
        relay = StdioRelay(settings, core.observer, child_secrets, stdout.write, launcher.stray)
        child = await launcher.launch(relay.from_child, settings.max_inspect)
        for number in _PASSED_ON:
            asyncio.get_running_loop().add_signal_handler(number, child.send_signal, number)
        core.announce_start()
        tune_garbage_collector()

        client_left = asyncio.Event()
        serving = asyncio.create_task(_serve_client(settings, relay, child, stdout, client_left))
        status = await child.ended
        serving.cancel()
        relay.end(client_left=client_left.is_set(), failed=status != 0 and -status not in _PASSED_ON)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stdout.close(), settings.drain_timeout)
    return status


async def _serve_client(
    settings: Settings, relay: StdioRelay, child: Child, stdout: Stdout, left: asyncio.Event
) -> None:
    async def pump() -> None:
        stdin = Stdin()
        lines = LineReader(settings.max_inspect)
        while chunk := await stdin.read():
            for line, is_whole in lines.feed(chunk):
                child.write(relay.from_client(line, is_whole))
            await child.can_write.wait()
        for line, is_whole in lines.flush():
            child.write(relay.from_client(line, is_whole))

    watched = (asyncio.create_task(pump()), asyncio.create_task(stdout.is_broken.wait()))
    try:
        await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in watched:
            task.cancel()
    left.set()
    child.close_stdin()
    # A client that has only finished writing, as in a shell pipeline, still gets its answers.
    for _ in range(int(max(0, settings.drain_timeout - EXIT_GRACE) / _POLL_SECONDS)):
        if not (relay.awaits_answers and stdout.has_reader):
            break
        await asyncio.sleep(_POLL_SECONDS)
    await child.stop()
