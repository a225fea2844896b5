"""Backs up an installation to one file while its server runs, and restores that file into either database.

The rows are those of one moment. The files that they name are copied afterwards, and are still there, because no
process removes a file while a backup runs.
"""

import asyncio
import logging
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

import msgspec
from sqlalchemy import Table, func, select

from formrelay.base.clock import Clock, iso
from formrelay.base.errors import NotFound, SetupError, Unavailable
from formrelay.base.settings import StorageSettings
from formrelay.store import schema
from formrelay.store.backup.archive import TABLES, BackupWriter, Manifest, Summary, writing
from formrelay.store.backup.restoring import restore
from formrelay.store.engine.backend import Backend
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import FormCache, Statement, Transaction
from formrelay.store.files import markers
from formrelay.store.files.file_store import FileStore
from formrelay.store.migrations import format_version
from formrelay.store.opening import key_path, matching_keys, open_backend, open_database, open_files, prepare_folder
from formrelay.store.queries import files, installation, owners

__all__ = ["Summary", "back_up", "restore"]

log = logging.getLogger(__name__)

_ROWS_PER_YIELD = 500
_DELETED = Statement(select(func.count()).where(schema.submissions.c.deleted))


async def back_up(settings: StorageSettings, path: Path) -> Summary:
    backend, file_store = open_backend(settings), open_files(settings)
    async with open_database(backend, or_else=_nothing_there(settings)) as database:
        if not await database.read(lambda tx: owners.everyone(tx) or installation.get(tx, "files")):
            raise _nothing_there(settings)
        if not await database.read(lambda tx: installation.get(tx, "key")):  # it has never been served
            prepare_folder(settings.data_dir)
        await matching_keys(database, key_path(settings))
        await markers.check(database, file_store)
        try:
            with writing(path) as backup, ExitStack() as stack:
                connection = await asyncio.to_thread(stack.enter_context, backend.backing_up())
                created_at = iso(Clock().now())
                counts, counters, file_ids = await _copy_rows(backend, connection, backup)
                missing = [each for each in file_ids if not await _copy_file(file_store, each, backup)]
                await _check_missing(database, missing)
                summary = Summary(
                    counts["owners"],
                    counts["forms"],
                    counts["submissions"],
                    counts["deliveries"],
                    files=len(file_ids) - len(missing),
                    missing_files=len(missing),
                )
                columns = {str(table.name): [str(column.name) for column in table.c] for table in TABLES}
                manifest = Manifest(format_version(), created_at, counters, summary, columns)
                backup.finish(key_path(settings).read_bytes(), manifest)
        except Exception as error:
            if reason := backend.outage(error):
                raise Unavailable(f"No backup was made: {reason}. Try again later.") from error
            raise
    return summary


def _nothing_there(settings: StorageSettings) -> SetupError:
    place, flag = ("That database", "--database") if settings.database else (settings.data_dir, "--data-dir")
    return SetupError(f"{place} holds no formrelay installation, so there is nothing to back up. Check {flag}.")


async def _copy_rows(
    backend: Backend, connection: Any, backup: BackupWriter
) -> tuple[Counter[str], dict[str, int], list[str]]:
    """Copy all tables. Returns each table's row count and last number, and the ids of the files."""
    counts, counters = Counter[str](), {}
    backend.begin_read(connection)
    for table in TABLES:
        with backup.table(table) as lines:
            counts[table.name] = await _copy_table(backend, connection, table, lines)
        if table.kwargs.get("sqlite_autoincrement"):
            counters[table.name] = backend.counter(connection, table.name, table.c[0].name)
    tx = Transaction(connection, backend.dialect, FormCache(0))
    counts["submissions"] -= tx.value(_DELETED)
    file_ids = tx.values(Statement(select(schema.files.c.id)))
    connection.execute("COMMIT")  # early, since an open snapshot makes the database's log grow
    return counts, counters, file_ids


async def _copy_table(backend: Backend, connection: Any, table: Table, lines: IO[bytes]) -> int:
    sql, _ = Statement(select(table).order_by(*table.primary_key)).compiled(backend.dialect)
    count = 0
    with closing(backend.stream(connection, sql)) as rows:
        for count, row in enumerate(rows, 1):
            lines.write(msgspec.json.encode(row) + b"\n")
            if count % _ROWS_PER_YIELD == 0:
                await asyncio.sleep(0)  # so that it can be interrupted
    return count


async def _copy_file(file_store: FileStore, file_id: str, backup: BackupWriter) -> bool:
    chunks = file_store.read(file_id)
    try:
        first = await anext(chunks, b"")
    except NotFound:
        return False
    with backup.file(file_id) as copy:
        copy.write(first)
        async for chunk in chunks:
            copy.write(chunk)
    return True


async def _check_missing(database: Database, file_ids: list[str]) -> None:
    """Fail the backup if a missing file was erased just now. One that was lost long ago is only logged."""
    if await database.read(lambda tx: files.orphans_among(tx, file_ids)):
        raise Unavailable("No backup was made: its connection to the database broke, and files were erased. Try again.")
    for file_id in file_ids:
        log.warning("The file %s is missing from the file store, and so from the backup.", file_id)
