"""Writes the hub's and the sidecar's configuration files, with new random tokens, into a folder that has none yet."""

import secrets
import sys
from pathlib import Path

folder = Path(sys.argv[1])
if not (folder / "hub.toml").exists():
    appending = f'hub_token = ["{secrets.token_hex()}"]\n'
    (folder / "sidecar.toml").write_text(appending)
    (folder / "hub.toml").write_text(f'{appending}console_token = "{secrets.token_hex()}"\n')
