"""Which stored files are in use, and by what."""

from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import bindparam, delete, select, update

from formrelay.base.errors import Unavailable
from formrelay.forms.answers import File
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.queries import installation
from formrelay.store.schema import files

_GIVEN_UP = "orphan "  # and a file's id: the name of a row in `installation`, whose value is the time

_ADD = Statement(inserting(files, "id", "form_id", "respondent_id"))
_ADD_UNNAMED = Statement(inserting(files, "id", "form_id", "respondent_id", "unnamed"))
_UNNAMED = Statement(
    select(files.c.unnamed).where(*by(files, "respondent_id"), files.c.unnamed.is_not(None)).order_by(files.c.id)
)
_ERASE_OF_SUBMISSION = Statement(delete(files).where(*by(files, "respondent_id")).returning(files.c.id))
_ERASE_OF_FORM = Statement(delete(files).where(*by(files, "form_id")).returning(files.c.id))
_FORGET = Statement(delete(files).where(*by(files, "id")))
_MOVE = Statement(update(files).values(respondent_id=bindparam("to")).where(files.c.respondent_id == bindparam("of")))
_ERASE_SOME_OF_FORM = Statement(
    delete(files)
    .where(files.c.id.in_(select(files.c.id).where(*by(files, "form_id")).limit(bindparam("most")).correlate(None)))
    .returning(files.c.id)
)
_IN_USE = Statement(select(files.c.id).where(*by(files, "id")))


def add(tx: Transaction, form_id: int, respondent_id: int | None, file_ids: Iterable[str]) -> None:
    for file_id in file_ids:
        tx.run(_ADD, id=file_id, form_id=form_id, respondent_id=respondent_id)


def add_unnamed(tx: Transaction, form_id: int, respondent_id: int, file: File) -> None:
    tx.run(_ADD_UNNAMED, id=file["id"], form_id=form_id, respondent_id=respondent_id, unnamed=msgspec.json.encode(file))


def unnamed(tx: Transaction, respondent_id: int) -> list[File]:
    return [msgspec.json.decode(file, type=File) for file in tx.values(_UNNAMED, respondent_id=respondent_id)]


def move(tx: Transaction, respondent_id: int, to: int, *, but: str | None) -> None:
    """Give a submission's files to the one that it is merged into. The caller adds the file `but` again."""
    if but:
        tx.run(_FORGET, id=but)
    tx.run(_MOVE, of=respondent_id, to=to)


def erase_of_submission(tx: Transaction, respondent_id: int) -> None:
    tx.effects.erased_files += tx.values(_ERASE_OF_SUBMISSION, respondent_id=respondent_id)


def erase_of_form(tx: Transaction, form_id: int) -> None:
    tx.effects.erased_files += tx.values(_ERASE_OF_FORM, form_id=form_id)


def erase_some_of_form(tx: Transaction, form_id: int) -> list[str]:
    return tx.values(_ERASE_SOME_OF_FORM, form_id=form_id, most=500)


def orphans_among(tx: Transaction, file_ids: Collection[str]) -> list[str]:
    return [file_id for file_id in file_ids if tx.value(_IN_USE, id=file_id) is None]


def give_up_orphans(tx: Transaction, file_ids: Collection[str], now: int) -> list[str]:
    """Return the orphans among some files, and forbid their use: another node's change may be about to name one."""
    orphans = orphans_among(tx, file_ids)
    for file_id in orphans:
        installation.put(tx, _GIVEN_UP + file_id, str(now))
    return orphans


def forget_given_up(tx: Transaction, before: int) -> None:
    """Forget the orphans that were given up so long ago that no change can still be about to name one."""
    installation.remove_older(tx, _GIVEN_UP, before)


def check_not_given_up(tx: Transaction, file_ids: Iterable[str]) -> None:
    if any(installation.get(tx, _GIVEN_UP + file_id) is not None for file_id in file_ids):
        raise Unavailable("A file was removed before it could be recorded, so nothing was stored. Try again.")
