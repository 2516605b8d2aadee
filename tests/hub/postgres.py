"""A real PostgreSQL on a free loopback port."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg

from tests.support.sidecar import eventually
from tests.support.wire import free_port

INSTALLED = Path(__file__).parents[2] / ".tools/postgresql"
PASSWORD = "s3cret-of-the-database"


class Postgres:
    def __init__(self, *settings):
        self.port = free_port()
        self._settings = (
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            f"port={self.port}",
            "timezone=UTC",
            "log_timezone=UTC",
            *settings,
        )
        self._numbers = itertools.count(1)
        self._folder = Path(tempfile.mkdtemp(prefix="mcp-sidecar-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        self._programs = INSTALLED / "bin"
        self._user = None
        if os.geteuid() == 0:
            # PostgreSQL does not run as root, and another user may not be able to read the checkout.
            self._user = "nobody"
            self._programs = shutil.copytree(INSTALLED, self._folder / "installed", symlinks=True) / "bin"
            shutil.chown(self._folder, self._user)
        initdb = [self._programs / "initdb", "-D", self._folder / "data", "-U", "hub", "-E", "UTF8", "--no-sync"]
        # A locale that does not sort by code point, as most servers have.
        locale = ["--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        access = ["--auth=scram-sha-256", f"--pwfile={self._folder / 'password'}"]
        subprocess.run(
            [*initdb, *locale, *access], check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL
        )

    def url(self, database="postgres", port=None):
        return f"postgresql://hub:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        name = f"history_{next(self._numbers)}"
        self.execute("postgres", f"CREATE DATABASE {name}")
        return name

    def execute(self, database, sql):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        command = [self._programs / "postgres", "-D", self._folder / "data", *(f"--{each}" for each in self._settings)]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, user=self._user, cwd=self._folder)
        eventually(self._answers, timeout=60, describe=(self._folder / "log").read_text)
        return self

    def kill(self):
        """Every one of its processes at once, as when its machine goes."""
        if self.process.poll() is not None:
            return
        postmaster = psutil.Process(self.process.pid)
        postmaster.suspend()
        children = postmaster.children()
        for process in (*children, postmaster):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        eventually(lambda: not any(map(_is_alive, children)))

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            return self.execute("postgres", "SELECT 1")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        # An immediate shutdown, which unlike a kill gives back the shared memory.
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self._folder)


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
