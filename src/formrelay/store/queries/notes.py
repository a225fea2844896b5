"""Queries on the notes that types of destination keep. `destinations.memory` explains them."""

from sqlalchemy import delete, false, select, update

from formrelay.destinations.memory import Note
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import notes

_THIS = by(notes, "destination_id", "subject")
_GET = Statement(select(*columns_of(Note, notes)).where(*_THIS))
_ADD = Statement(inserting(notes, "destination_id", "subject", "content"))
_REPLACE = Statement(updating(notes, "content").values(in_doubt=false()).where(*_THIS))
_ERASE = Statement(delete(notes).where(*_THIS))
_ERASE_ALL = Statement(delete(notes).where(*by(notes, "destination_id")))
_DOUBT_ALL = Statement(update(notes).values(in_doubt=True))


def get(tx: Transaction, destination_id: int, subject: bytes) -> Note | None:
    """The note with its content as it is stored: encrypted."""
    return tx.row(Note, _GET, destination_id=destination_id, subject=subject)


def put(tx: Transaction, destination_id: int, subject: bytes, content: bytes) -> None:
    if not tx.run(_REPLACE, destination_id=destination_id, subject=subject, content=content):
        tx.run(_ADD, destination_id=destination_id, subject=subject, content=content)


def erase(tx: Transaction, destination_id: int, subject: bytes) -> None:
    if tx.run(_ERASE, destination_id=destination_id, subject=subject):
        tx.effects.erased = True


def erase_of_destination(tx: Transaction, destination_id: int) -> None:
    if tx.run(_ERASE_ALL, destination_id=destination_id):
        tx.effects.erased = True


def doubt_all(tx: Transaction) -> None:
    tx.run(_DOUBT_ALL)
