"""What the field last said of each submission, apart from the office's corrections, and which ones it linked."""

import msgspec
from msgspec import Struct
from sqlalchemy import delete, select

from formrelay.forms.answers import Answers
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.schema import field_states, revisions


class SentRecord(Struct, frozen=True, omit_defaults=True):
    """A record as it was read. It is stored as JSON, so renaming a field needs a migration."""

    instance_id: str | None
    form_version: int
    answers: Answers
    digest: str | None = None  # see `Record.digest`
    fingerprint: bytes = b""


class FieldState(Struct, frozen=True, omit_defaults=True):
    """It is stored as JSON, so renaming a field needs a migration."""

    newest: SentRecord | None = None  # None while the submission's revisions hold it
    replaces: dict[str, str | None] = {}  # each Kobo instance id that has come, with the one that it replaces
    set_aside: tuple[SentRecord, ...] = ()  # Kobo records that a missing edit may yet show to be newer


_THIS = by(field_states, "respondent_id")
_GET = Statement(select(field_states.c.state).where(*_THIS))
_MERGED_INTO = Statement(select(field_states.c.merged_into).where(*_THIS))
_ADD = Statement(inserting(field_states, *field_states.c.keys()))
_ERASE = Statement(delete(field_states).where(*_THIS))
_ORIGINAL_TYPES = Statement(
    select(revisions.c.number, revisions.c.original_type)
    .where(*by(revisions, "respondent_id"))
    .order_by(revisions.c.number)
)


def get(tx: Transaction, respondent_id: int) -> FieldState:
    stored = tx.value(_GET, respondent_id=respondent_id)
    return FieldState() if stored is None else msgspec.json.decode(stored, type=FieldState)


def add(tx: Transaction, respondent_id: int, state: FieldState, digest: str | None) -> None:
    tx.run(_ADD, respondent_id=respondent_id, state=msgspec.json.encode(state), digest=digest, merged_into=None)


def put(tx: Transaction, respondent_id: int, state: FieldState) -> None:
    erase(tx, respondent_id)
    add(tx, respondent_id, state, state.newest.digest if state.newest else None)


def erase(tx: Transaction, respondent_id: int) -> None:
    tx.run(_ERASE, respondent_id=respondent_id)


def mark_merged(tx: Transaction, respondent_id: int, into: int) -> None:
    """Note, of a submission that has just been deleted, which one its ids now lead to."""
    tx.run(_ADD, respondent_id=respondent_id, state=None, digest=None, merged_into=into)


def merged_into(tx: Transaction, respondent_id: int) -> int | None:
    into: int | None = tx.value(_MERGED_INTO, respondent_id=respondent_id)
    return into


def original_types(tx: Transaction, respondent_id: int) -> list[tuple[int, str | None]]:
    """Each revision's number, oldest first, with the content type of the record that made it, if one did."""
    return tx.tuples(_ORIGINAL_TYPES, respondent_id=respondent_id)
