"""A name for the server, where the operator gives none."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PurePath

from mcp_sidecar.net.host_guard import ip_literal
from mcp_sidecar.settings.values import Upstream

_LAUNCHER = re.compile(r"(?:npx|bunx?|node|deno|tsx|uvx?|pipx|python[\d.]*|java|dotnet|docker|podman)(?:\.exe|\.cmd)?")
_PROGRAM = re.compile(r"[\w@./\\:=~-]{1,300}")
_TAKES_NO_VALUE = frozenset({"-m", "-y", "--yes", "-u", "-i", "-it", "--rm", "--init", "-q", "--quiet", "-jar"})
_ENV_TAKES_VALUE = frozenset({"-u", "--unset", "-C", "--chdir", "-a", "--argv0", "-P"})
_GENERIC_NAMES = frozenset({"index", "main", "__main__", "server", "app", "dist", "build", "src", "bin"})


def name_of_upstream(upstream: Upstream) -> str:
    if upstream.socket:
        return PurePath(upstream.socket).stem
    host = upstream.address.host
    return str(upstream.address) if host == "localhost" or ip_literal(host) else host


def _without_env(command: Sequence[str]) -> Sequence[str]:
    """The command that `env [OPTION]... [NAME=VALUE]... COMMAND` runs."""
    if PurePath(command[0]).name != "env":
        return command
    for index, (before, word) in enumerate(itertools.pairwise(command), start=1):
        if before in ("-S", "--split-string") and word.split():
            return _without_env(["env", *word.split(), *command[index + 1 :]])
        if not (word.startswith("-") or "=" in word or before in _ENV_TAKES_VALUE):
            return _without_env(command[index:])
    return command


def name_of_command(command: Sequence[str]) -> str:
    """`npx -y @scope/weather@1` and `node /srv/weather/dist/index.js` are both "weather"."""
    command = _without_env(command)
    program = command[0]
    if _LAUNCHER.fullmatch(PurePath(program).name):
        # What follows an option may be its value, so it comes last. A module's name follows -m.
        words = [
            (before.startswith("-") and before not in _TAKES_NO_VALUE, word)
            for before, word in itertools.pairwise(command)
            if not word.startswith("-") and word != "run"
        ]
        launched = min(words, key=lambda found: found[0], default=(True, ""))[1]
        program = launched if _PROGRAM.fullmatch(launched) else program
        for option, folder in itertools.pairwise(command):  # `uv --directory /srv/weather run server.py`
            if option in ("--directory", "--project") and _PROGRAM.fullmatch(folder):
                program = f"{folder}/{program}"
    parts = re.split(r"[/\\]", re.sub(r"(?<=\w)(?:@|==|:(?![/\\])).*$|\.(?:py|[cm]?[jt]s|jar|exe|dll)$", "", program))
    return next((part for part in reversed(parts) if part.strip(".") and part not in _GENERIC_NAMES), parts[-1])[:64]
