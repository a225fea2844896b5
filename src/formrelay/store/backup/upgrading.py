"""Brings the rows of an earlier format's backup to today's schema, with the migrations that upgrade a database.

The rows are loaded into a scratch SQLite database of the backup's version, which is migrated and then read. So a
backup needs no upgrade code of its own, and memory does not grow with its size.
"""

import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection, NullPool, Table, create_engine, select
from sqlalchemy.exc import DBAPIError

from formrelay.base.errors import SetupError
from formrelay.store.backup.archive import BATCH_BYTES, BackupReader
from formrelay.store.migrations import format_version, upgrade


class Rows(Protocol):
    """A backup's rows in today's schema."""

    counters: dict[str, int]  # by table, the last number that it issued

    def rows(self, table: Table) -> Iterator[Sequence[dict[str, Any]]]:
        """The rows of a table, in batches."""


class _MigratedRows:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        issued = connection.exec_driver_sql("SELECT name, seq FROM sqlite_sequence")
        self.counters: dict[str, int] = {row.name: row.seq for row in issued}

    def rows(self, table: Table) -> Iterator[Sequence[dict[str, Any]]]:
        with self._connection.execute(select(table)) as result:
            batch, size = [], 0
            for row in result.mappings():
                batch.append(dict(row))
                size += sum(map(sys.getsizeof, row.values()))
                if size > BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
            yield batch


@contextmanager
def current_rows(backup: BackupReader, scratch: Path) -> Iterator[Rows]:
    """The backup's rows, upgraded if they are old. The copy in `scratch` is private, and is removed at the end."""
    if backup.manifest.format == format_version():
        yield backup
        return
    with ExitStack() as stack:
        path = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch)).name
        engine = create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(path, check_same_thread=False), poolclass=NullPool
        )
        try:
            connection = stack.enter_context(engine.connect())
            _load(backup, connection)
            upgrade(connection)
            connection.commit()
        except DBAPIError as error:
            raise SetupError(f"Cannot upgrade the backup in {scratch}: {error.orig}. Nothing was restored.") from None
        yield _MigratedRows(connection)


def _load(backup: BackupReader, connection: Connection) -> None:
    # No journal, so the answers are in one file only. Foreign keys are on, as in every database that is migrated.
    for pragma in ("journal_mode = OFF", "synchronous = OFF", "foreign_keys = ON"):
        connection.exec_driver_sql(f"PRAGMA {pragma}")
    upgrade(connection, backup.manifest.format)
    for table in backup.tables:
        for rows in backup.rows(table):
            connection.execute(table.insert(), rows)
    connection.exec_driver_sql("DELETE FROM sqlite_sequence")
    connection.exec_driver_sql("INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)", list(backup.counters.items()))
