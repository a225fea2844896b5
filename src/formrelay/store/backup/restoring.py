"""Puts a backup into an empty store. The rows go in last and in one transaction: until then, the store is empty."""

import os
import shutil
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from formrelay.base.errors import SetupError, Unavailable
from formrelay.base.keys import Keys, sync_folder
from formrelay.base.settings import StorageSettings
from formrelay.forms.uploads import Upload
from formrelay.store import schema
from formrelay.store.backup.archive import TABLES, BackupReader, Summary, reading
from formrelay.store.backup.upgrading import Rows, current_rows
from formrelay.store.engine.backend import LEASE_SECONDS, NO_OWNER, Backend
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Statement, Transaction, inserting
from formrelay.store.files import markers
from formrelay.store.files.file_store import FileStore
from formrelay.store.files.scratch import using_scratch
from formrelay.store.opening import key_path, open_backend, open_database, open_files, prepare_folder, unusable
from formrelay.store.queries import copies, destinations, files, installation, notes, owners, revisions

COUNTER_GAP = 1_000_000
"""Receivers may hold numbers that were issued after the backup, and none of those may be used again."""

_FLOOR_EPOCH = datetime(2026, 1, 1, tzinfo=UTC)
_FLOOR_GAP = 1000

_IN_USE = "A formrelay serve is using this store. Stop it, restore, and then start it again."
_LAST_RENEWAL = select(func.max(schema.nodes.c.renewed_at)).correlate(None).scalar_subquery()
_LIVE_NODES = Statement(select(func.count()).where(schema.nodes.c.renewed_at > _LAST_RENEWAL - LEASE_SECONDS * 1000))


async def restore(settings: StorageSettings, path: Path, *, moving: bool = False) -> Summary:
    """With `moving`, the old installation has accepted and sent nothing since the backup, so all in it is true."""
    backend, file_store = open_backend(settings), open_files(settings)
    with reading(path) as backup:
        scratch = prepare_folder(settings.data_dir)
        async with open_database(backend) as database:
            await database.read(_check_empty)
            await _exclude_servers(database)
            try:
                await _check_key(database, key_path(settings), backup.key)
                with using_scratch(scratch), current_rows(backup, scratch) as rows:
                    await markers.mark_and_check(database, file_store, alone=True)
                    await _fill(database, file_store, backup, rows, key_path(settings), scratch, moving)
            except OSError as error:
                raise unusable(error) from None
        return backup.manifest.summary


def _check_empty(tx: Transaction) -> None:
    if owners.everyone(tx):
        raise SetupError("This store is not empty: it has owners. Restore into a new --data-dir, or a new --database.")


async def _exclude_servers(database: Database) -> None:
    """Refuse to restore while a server runs on the empty store, since it would continue with the wrong key."""
    try:
        await database.backend.leases.join()
    except SetupError:
        raise SetupError(_IN_USE) from None
    await database.read(_check_alone)


def _check_alone(tx: Transaction) -> None:
    if tx.value(_LIVE_NODES) > 1:
        raise SetupError(_IN_USE)


async def _check_key(database: Database, path: Path, key: bytes) -> None:
    """Refuse to replace a key file, unless the empty store made that key itself. Any other may protect secrets."""
    if not path.exists() or path.read_bytes().strip() == key.strip():
        return
    if Keys.load(path).identity != await database.read(lambda tx: installation.get(tx, "key")):
        raise SetupError(f"{path} is another installation's key. Restore with a new --data-dir or --key-file.")


def _put_key(path: Path, key: bytes) -> None:
    if path.exists():
        if path.read_bytes().strip() == key.strip():
            return
        path.replace(path.with_name(f"{path.name}.replaced"))  # kept, in case something else uses it after all
    with tempfile.NamedTemporaryFile(dir=path.parent) as scratch:
        scratch.write(key)
        scratch.flush()
        os.fsync(scratch.fileno())
        path.hardlink_to(scratch.name)
    sync_folder(path.parent)


async def _fill(
    database: Database, file_store: FileStore, backup: BackupReader, rows: Rows, key: Path, scratch: Path, moving: bool
) -> None:
    try:
        for file_id in backup.file_ids:
            with backup.file(file_id) as source, tempfile.NamedTemporaryFile(dir=scratch) as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                await file_store.put([Upload(file_id, None, copy.tell(), "", Path(copy.name), file_id)])
        _put_key(key, backup.key)
        await database.write(NO_OWNER, partial(_put_rows, database.backend, rows, moving), slow=True)
    except BaseException:
        # Asked as a change, so that it waits for the rows: they may be going in although this was interrupted.
        with suppress(Unavailable):
            await file_store.remove(
                await database.write(NO_OWNER, lambda tx: files.orphans_among(tx, backup.file_ids), slow=True)
            )
        raise


def _put_rows(backend: Backend, source: Rows, moving: bool, tx: Transaction) -> None:
    _check_empty(tx)
    _check_alone(tx)  # on PostgreSQL, one may have started while the files were copied
    for table in TABLES:
        names = table.c.keys()
        insert = Statement(inserting(table, *names))
        for rows in source.rows(table):
            if table is schema.installation:
                for row in rows:
                    if row["name"] not in markers.FACTS:  # those are of the store that the files were in
                        installation.put(tx, row["name"], row["value"])
            else:
                tx.run_many(insert, rows)
        if table.kwargs.get("sqlite_autoincrement"):
            last = source.counters.get(table.name, 0) + COUNTER_GAP
            backend.set_counter(tx.connection, table.name, names[0], last)
    if not moving:
        _expect_later_changes(tx)


def _expect_later_changes(tx: Transaction) -> None:
    """Receivers may have been sent revisions that the backup lacks, so nothing is confirmed and numbers must jump.

    The jump follows the clock, since the same backup can be restored twice. In seconds, it fits 32 bits until 2094.
    """
    seconds = int((datetime.now(UTC) - _FLOOR_EPOCH).total_seconds())
    revisions.raise_floor(tx, max(seconds, revisions.highest(tx) + _FLOOR_GAP))
    notes.doubt_all(tx)
    destinations.check_all_again(tx)
    # A doubt is settled by sending, which for a notification would tell people of what they never got.
    copies.doubt_all(tx, [each.id for each in destinations.unchecked(tx) if not each.is_notification])
