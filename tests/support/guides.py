"""The commands that the guides show, and what they say those print."""

import re
import shlex
from pathlib import Path

GUIDES = Path(__file__).parents[2] / "docs/guides"


def samples(*names):
    """For each `$ mcp-sidecar ...` in these guides, its arguments and the lines under it."""
    text = "".join((GUIDES / f"{name}.md").read_text() for name in names)
    found = re.findall(r"^\$ mcp-sidecar (.*)\n((?:(?!\$ |```).*\n)*)", text.replace("\\\n", ""), re.MULTILINE)
    return [(shlex.split(command), output.splitlines()) for command, output in found]


def without_figures(lines):
    """The words that stay the same from one run to the next: no id, duration, date or time."""
    return re.sub(r"\b[0-9a-f]{16}\b|[\d.]+ m?s\b|\d[\d:.-]*", "", "\n".join(lines)).split()
