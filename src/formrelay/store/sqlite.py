"""SQLite: one file, one writer at a time, and one process that delivers."""

import fcntl
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Dialect, NullPool, create_engine
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from formrelay.clock import MINUTE
from formrelay.errors import SetupError
from formrelay.store.backend import Busy
from formrelay.store.transaction import Transaction

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",
)
_OUTAGES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_BUSY: "another program has locked the database",
    sqlite3.SQLITE_LOCKED: "another program has locked the database",
    sqlite3.SQLITE_PROTOCOL: "another program has locked the database",
    sqlite3.SQLITE_READONLY: "the database cannot be written",
    sqlite3.SQLITE_CANTOPEN: "the database cannot be opened",
    sqlite3.SQLITE_CORRUPT: "the database is damaged",
    sqlite3.SQLITE_NOTADB: "the database is damaged",
}


class Sqlite:
    embedded = True
    sweep_interval = MINUTE

    def __init__(self, path: Path) -> None:
        self.dialect: Dialect = SQLiteDialect_pysqlite(paramstyle="named")
        self._path = path
        self._serving_lock: int | None = None
        if not path.exists():
            path.touch(0o600)

    def _connect_patiently(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, 10, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def connect(self) -> sqlite3.Connection:
        connection = self._connect_patiently()
        # The event loop uses these connections, so they never wait for a lock: the writer tries again.
        connection.execute("PRAGMA busy_timeout = 0")
        return connection

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with create_engine("sqlite://", creator=self._connect_patiently, poolclass=NullPool).begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def begin_read(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN")

    def begin_write(self, connection: sqlite3.Connection, owner_ids: Collection[int]) -> None:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if _primary_code(error) == sqlite3.SQLITE_BUSY:
                raise Busy from error
            raise

    def scrub(self, connection: sqlite3.Connection) -> bool:
        connection.execute("PRAGMA busy_timeout = 50")
        try:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except sqlite3.OperationalError:
            return False
        finally:
            connection.execute("PRAGMA busy_timeout = 0")

    def outage(self, error: Exception) -> str | None:
        return _OUTAGES.get(_primary_code(error))

    def start_serving(self) -> None:
        self._serving_lock = os.open(self._path.with_name("serve.lock"), os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._serving_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another formrelay serve is using {self._path.parent}. Stop it, or give this one its own --data-dir."
            ) from None

    def claim(self, tx: Transaction, queue_id: int) -> bool:
        return True

    def holds(self, tx: Transaction, queue_id: int) -> bool:
        return True

    def release(self, tx: Transaction, queue_id: int) -> None:
        """The lock of `start_serving` covers every queue."""

    def close(self) -> None:
        if self._serving_lock is not None:
            os.close(self._serving_lock)
            self._serving_lock = None


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
