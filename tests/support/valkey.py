"""A real Valkey on a free loopback port."""

import contextlib
import subprocess
from pathlib import Path

import redis

from tests.support.sidecar import eventually
from tests.support.wire import free_port

SERVER = Path(__file__).parents[2] / ".tools/valkey/bin/valkey-server"


class Valkey:
    def __init__(self, *flags):
        self.flags = flags
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        command = [SERVER, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()

    def stop(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, stop
