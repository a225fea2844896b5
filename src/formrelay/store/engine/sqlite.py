"""SQLite: one file, one writer at a time, and one process that delivers."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection, Dialect, NullPool, create_engine
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from formrelay.base.clock import MINUTE
from formrelay.base.errors import SetupError
from formrelay.store.engine.backend import Busy, Leases, Purpose
from formrelay.store.engine.scrubbing import scrub_slice
from formrelay.store.engine.transaction import Transaction

_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "temp_store = MEMORY",
)
_PAGE_BYTES = 4096
_READER_CACHE_PAGES = 100
_FEWEST_LOG_PAGES, _MOST_LOG_PAGES = 1000, 8000
_LOG_SHARE_OF_DISK = 100  # one part in this many, so that the log fits the disk's reserve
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
    poll_interval = MINUTE

    def __init__(self, path: Path) -> None:
        self.dialect: Dialect = SQLiteDialect_pysqlite(paramstyle="named")
        self._path = path
        self.leases: Leases = SoleLease(path.parent)
        # Stays open until `close`, since closing any descriptor of a file drops the locks that SQLite holds on it.
        self._descriptor: int | None = None

    def holds_schema(self) -> bool:
        if not self._path.exists():
            return False
        with closing(self._connect_blocking()) as connection:
            return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall())

    def _connect_blocking(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._path.touch(0o600)
        connection = sqlite3.connect(
            self._path, timeout=10, isolation_level=None, check_same_thread=False, cached_statements=512
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def connect(self, purpose: Purpose = "reading") -> sqlite3.Connection:
        connection = self._connect_blocking()
        # The event loop uses these connections, so they never wait for a lock: the writer tries again.
        connection.execute("PRAGMA busy_timeout = 0")
        if purpose != "writing":  # each commit empties a reader's cache anyway
            connection.execute(f"PRAGMA cache_size = {_READER_CACHE_PAGES}")
            return connection
        # Most commits rewrite the same few pages, so a longer log means far less copying, and fewer pauses for it.
        share = shutil.disk_usage(self._path).total // _PAGE_BYTES // _LOG_SHARE_OF_DISK
        connection.execute(f"PRAGMA wal_autocheckpoint = {min(max(share, _FEWEST_LOG_PAGES), _MOST_LOG_PAGES)}")
        return connection

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        with create_engine("sqlite://", creator=self._connect_blocking, poolclass=NullPool).begin() as connection:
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

    def purge_log(self, connection: sqlite3.Connection) -> bool:
        connection.execute("PRAGMA busy_timeout = 50")
        try:
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        except sqlite3.OperationalError:
            return False
        finally:
            connection.execute("PRAGMA busy_timeout = 0")

    def scrub(self, position: int) -> int | None:
        try:
            with closing(self.connect()) as connection:
                self.purge_log(connection)
                connection.execute("BEGIN IMMEDIATE")
                if Path(f"{self._path.resolve()}-wal").stat().st_size:
                    raise Busy
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, os.O_RDWR)
                following = scrub_slice(self._descriptor, position)
                # Any commit makes other connections drop their cached pages, which they could write back unscrubbed.
                connection.execute("PRAGMA user_version = 0")
                connection.execute("COMMIT")
                return following
        except (sqlite3.OperationalError, OSError) as error:
            raise Busy from error

    def reusable_bytes(self, tx: Transaction) -> int:
        sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        return int(tx.connection.execute(sql).fetchall()[0][0])

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def outage(self, error: Exception) -> str | None:
        return _OUTAGES.get(_primary_code(error))

    @contextmanager
    def backing_up(self) -> Iterator[sqlite3.Connection]:
        with _lock_file(self._path.with_name("backup.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with closing(self._connect_blocking()) as connection:
                yield connection

    def is_backing_up(self, tx: Transaction) -> bool:
        try:
            with self._path.with_name("backup.lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def stream(self, connection: sqlite3.Connection, sql: str) -> Generator[tuple[Any, ...], None, None]:
        yield from connection.execute(sql)

    def counter(self, connection: sqlite3.Connection, table: str, column: str) -> int:
        found = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).fetchall()
        return int(found[0][0]) if found else 0

    def set_counter(self, connection: sqlite3.Connection, table: str, column: str, last: int) -> None:
        connection.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        connection.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)", (table, last))


class SoleLease:
    """SQLite's one lease: a lock on the data folder, which covers every queue."""

    def __init__(self, folder: Path) -> None:
        self.current = ""
        self.on_notify: Callable[[], None] = lambda: None
        self._folder = folder
        self._lock: BinaryIO | None = None

    async def join(self) -> None:
        self._lock = _lock_file(self._folder / "serve.lock")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another formrelay serve is using {self._folder}. Stop it, or give this one its own --data-dir."
            ) from None

    async def leave(self) -> None:
        if self._lock:
            self._lock.close()

    def acquire(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        return queue_ids

    def held(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        return queue_ids

    def release(self, tx: Transaction, queue_ids: list[int], *, notify: bool) -> None:
        pass

    def may_send(self, lease: str) -> bool:
        return True


def _lock_file(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_CREAT | os.O_RDWR, 0o600), "rb")


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
