"""Ties a database to its file store, by a marker in the store: one folder has different paths on different machines.

With the wrong store, a node would put files where no other finds them. With another installation's, it would remove
that one's files as orphans.
"""

import secrets
from functools import partial

from sqlalchemy import select

from formrelay.base.errors import SetupError
from formrelay.store.engine.database import NO_OWNER, Database
from formrelay.store.engine.transaction import Statement, Transaction
from formrelay.store.files.file_store import MARKERS, FileStore
from formrelay.store.queries import installation
from formrelay.store.schema import files as files_table

FACTS = "id", "files"  # what this module keeps in `installation`

_ANY_FILE = Statement(select(files_table.c.id).limit(1))


async def mark_and_check(database: Database, files: FileStore, *, alone: bool) -> None:
    """Mark the store as this installation's if it has none yet, and `check` it. `alone`: no other process serves."""
    marker = await database.read(_marker)
    # With one process and no file so far, nothing is lost by a change of store.
    is_free = marker is None or (alone and not await database.read(lambda tx: tx.value(_ANY_FILE)))
    if is_free and marker not in (found := await files.markers()):
        prefix = await database.write(NO_OWNER, partial(_compare_and_set, "id", None, secrets.token_hex(8)))
        if any(not name.startswith((prefix, ".")) for name in found):
            raise SetupError(f"{files} holds the files of another installation. Give this one its own, with --files.")
        # Nodes that start together each leave a marker, and the database decides which one counts.
        proposed = f"{prefix}-{secrets.token_hex(8)}"
        await files.set_marker(proposed, present=True)
        if await database.write(NO_OWNER, partial(_compare_and_set, "files", marker, proposed)) != proposed:
            await files.set_marker(proposed, present=False)
    await check(database, files)


async def check(database: Database, files: FileStore) -> None:
    marker = await database.read(_marker)
    if marker and marker not in await files.markers():
        raise SetupError(
            f"{files} is not this installation's file store: it lacks the marker {MARKERS}/{marker}. "
            "Give --files the same shared folder or s3:// URL on every node. "
            "If the files are to move here, copy them all, with that marker."
        )


def _marker(tx: Transaction) -> str | None:
    return installation.get(tx, "files")


def _compare_and_set(name: str, seen: str | None, proposed: str, tx: Transaction) -> str:
    """Store the proposed value of a fact unless another process changed it first, and return the value that counts."""
    if (stored := installation.get(tx, name)) and stored != seen:
        return stored
    installation.put(tx, name, proposed)
    return proposed
