"""Database changes that also add or remove files, in an order that a crash cannot turn into a loss."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TypeVar

from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import KeylessStore, Store
from formrelay.store.queries import files

_T = TypeVar("_T")


async def write_with_files(
    store: Store, owner_id: int, uploads: Collection[Upload], change: Callable[[Transaction], _T], *, slow: bool = False
) -> _T:
    """Store files, and then make the change that names them. Files that the change does not use are removed again."""
    await store.reserve.check_for_rows()
    if not uploads:
        return await store.database.write(owner_id, change, slow=slow)
    store.reserve.check_for_files(sum(upload.size for upload in uploads))
    await store.files.put(uploads)
    file_ids = [upload.id for upload in uploads]

    def change_and_find_unused(tx: Transaction) -> tuple[_T, list[str]]:
        files.check_not_given_up(tx, file_ids)
        return change(tx), files.orphans_among(tx, file_ids)

    try:
        result, unused = await store.database.write(owner_id, change_and_find_unused, slow=slow)
    except FormrelayError as error:
        # A server that went away may have committed all the same. Then the removal of orphans decides.
        if store.database.backend.embedded or not isinstance(error, Unavailable):
            await _remove_unused(store, file_ids)
        raise
    await _remove_unused(store, unused)
    return result


async def _remove_unused(store: Store, file_ids: list[str]) -> None:
    with suppress(Unavailable):  # then they are removed later, as orphans
        await store.files.remove(file_ids)


async def erase(
    store: KeylessStore, owner_id: int, change: Callable[[Transaction], None], *, slow: bool = False
) -> None:
    """Make a change, and then remove the files that it gave up."""

    def erasing(tx: Transaction) -> list[str]:
        change(tx)
        return tx.effects.erased_files

    await remove_files(store, await store.database.write(owner_id, erasing, slow=slow))


async def remove_files(store: KeylessStore, file_ids: Collection[str]) -> None:
    """Remove files whose rows are gone. They wait while a backup may need them, or their store cannot be reached."""
    if not file_ids:
        return
    store.unremoved.update(file_ids)
    with suppress(Unavailable):
        if not await store.database.read(store.database.backend.is_backing_up):
            await store.files.remove(file_ids)
            store.unremoved.difference_update(file_ids)
