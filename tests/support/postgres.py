"""A real PostgreSQL on loopback, with a new database for whoever asks."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from psycopg.pq import PGconn, Ping

from formrelay.store.engine.postgres.backend import Postgres
from formrelay.store.migrations import migrate
from tests.support.ports import free_port

PASSWORD = "correct-horse"


def _programs():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        pytest.skip("PostgreSQL's server is not installed")
    return Path(found).parent


class PostgresServer:
    """It syncs nothing to disk, which is safe from all but a power cut."""

    def __enter__(self):
        self._programs = _programs()
        self._numbers = itertools.count(1)
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        # Not under pytest's folder, which that user cannot enter.
        self._folder = Path(tempfile.mkdtemp(prefix="formrelay-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._run(
            "initdb", "-U", "formrelay", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-sync", "--no-locale"
        )
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n"
            )
        self.start()
        self.execute("CREATE DATABASE migrated")
        migrate(Postgres(self.url("migrated")))
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def start(self):
        """As a child, and not through pg_ctl, so that it ends with a test run that is interrupted."""
        with (self._folder / "log").open("a") as log:
            command = [self._programs / "postgres", "-D", "data"]
            self._process = subprocess.Popen(command, cwd=self._folder, user=self._user, stdout=log, stderr=log)
        while PGconn.ping(self.url("postgres").encode()) != Ping.OK:
            assert self._process.poll() is None, (self._folder / "log").read_text()
            time.sleep(0.02)

    def crash(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database):
        return f"postgresql://formrelay:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, sql):
        query(self.url("postgres"), sql)

    def new_database(self, template="migrated"):
        """With formrelay's empty tables, to save time. With the template `template0` it has none."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)

    def drop_database(self, url):
        with suppress(psycopg.OperationalError):  # Ctrl-C has stopped the server too
            self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def query(url, sql, *parameters):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None
