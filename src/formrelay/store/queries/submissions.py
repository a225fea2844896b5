"""Submissions, and the keys by which they are known."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from sqlalchemy import bindparam, delete, func, select, update

from formrelay.base.keys import digest
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries.identifiers import new_submission_ids
from formrelay.store.schema import forms, submission_keys, submissions


class StoredSubmission(Struct, frozen=True):
    respondent_id: int
    submission_id: str
    form_id: int
    revision: int  # the newest
    token_id: int | None
    instance_id: str | None
    enqueue_at: int | None
    deleted: bool
    revision_floor: int = 0


class KnownKey(Struct, frozen=True):
    respondent_id: int
    fingerprint: bytes


_STORED = select(*columns_of(StoredSubmission, submissions))
_THIS = by(submissions, "respondent_id")
_NEW = ("submission_id", "form_id", "key", "submitted_at", "submitted_by", "token_id", "instance_id", "received_at")
_ADD = ForEach(inserting(submissions, *_NEW).values(revision=1), *submissions.c[_NEW])
_GET = Statement(_STORED.where(*_THIS))
_OWNER_ID = Statement(select(forms.c.owner_id).join_from(submissions, forms).where(*_THIS))
_BY_ID = Statement(
    _STORED.join(forms).where(*by(submissions, "submission_id"), *by(forms, "owner_id"), forms.c.version > 0)
)
_NEXT = Statement(
    _STORED.where(
        *by(submissions, "form_id"),
        submissions.c.respondent_id > bindparam("after"),
        submissions.c.submitted_at >= bindparam("since"),
    )
    .order_by(submissions.c.respondent_id)
    .limit(bindparam("most"))
)
_COUNT = Statement(select(func.count()).where(*by(submissions, "form_id"), ~submissions.c.deleted))
_SET_INSTANCE = Statement(updating(submissions, "instance_id").where(*_THIS))
_SET_ENQUEUE_AT = Statement(updating(submissions, "enqueue_at").where(*_THIS))
_MARK_DELETED = Statement(update(submissions).values(deleted=True, submitted_by=None, enqueue_at=None).where(*_THIS))
_OVERDUE = Statement(
    select(forms.c.owner_id, submissions.c.respondent_id)
    .join_from(submissions, forms)
    .where(submissions.c.enqueue_at <= bindparam("now"))
    .order_by(submissions.c.enqueue_at)
)
_FIND_KEY = Statement(
    select(*columns_of(KnownKey, submission_keys)).where(*by(submission_keys, "form_id", "key_digest"))
)
_DELETE_SOME = [
    Statement(
        delete(key.table)
        .where(
            *by(key.table, "form_id"),
            key.in_(
                select(key).where(*by(key.table, "form_id")).order_by(key).limit(bindparam("most")).correlate(None)
            ),
        )
        .returning(key)
    )
    for key in (submissions.c.respondent_id, submission_keys.c.key_digest)
]
_REMOVE_KEY = Statement(delete(submission_keys).where(*by(submission_keys, "form_id", "key_digest")))
_KEY = ("form_id", "key_digest", "respondent_id", "fingerprint")
_ADD_KEY = ForEach(inserting(submission_keys, *_KEY), *submission_keys.c[_KEY])
_TAKEN = ForEach(
    select(*submission_keys.c[_KEY[:2]]).where(*by(submission_keys, *_KEY[:2])), *submission_keys.c[_KEY[:2]]
)

Envelope = tuple[int, str | None, int, str | None, int | None, str | None]
"""Of a new submission: its form, its key, when and by whom it was submitted, its token, and its instance id."""


def add_all(tx: Transaction, envelopes: Sequence[Envelope], now: int) -> list[tuple[int, str]]:
    """Returns the RespondentID and the id of each."""
    ids = new_submission_ids(len(envelopes))
    numbers = _ADD.insert(tx, [(each, *envelope, now) for each, envelope in zip(ids, envelopes, strict=True)])
    tx.effects.accepted += len(envelopes)
    return [*zip(numbers, ids, strict=True)]


def get(tx: Transaction, respondent_id: int) -> StoredSubmission | None:
    return tx.row(StoredSubmission, _GET, respondent_id=respondent_id)


def owner_id(tx: Transaction, respondent_id: int) -> int | None:
    found: int | None = tx.value(_OWNER_ID, respondent_id=respondent_id)
    return found


def by_id(tx: Transaction, owner_id: int, submission_id: str) -> StoredSubmission | None:
    return tx.row(StoredSubmission, _BY_ID, owner_id=owner_id, submission_id=submission_id.lower())


def next_after(tx: Transaction, form_id: int, after: int, since: int, most: int) -> list[StoredSubmission]:
    return tx.rows(StoredSubmission, _NEXT, form_id=form_id, after=after, since=since, most=most)


def count(tx: Transaction, form_id: int) -> int:
    return int(tx.value(_COUNT, form_id=form_id))


def set_instance_id(tx: Transaction, respondent_id: int, instance_id: str | None) -> None:
    tx.run(_SET_INSTANCE, respondent_id=respondent_id, instance_id=instance_id)


def set_enqueue_at(tx: Transaction, respondent_id: int, moment: int | None) -> None:
    tx.run(_SET_ENQUEUE_AT, respondent_id=respondent_id, enqueue_at=moment)


def mark_deleted(tx: Transaction, respondent_id: int) -> None:
    tx.run(_MARK_DELETED, respondent_id=respondent_id)


def delete_some_of_form(tx: Transaction, form_id: int) -> bool:
    """Delete a few of a removed form's submissions, with all that belongs to them. False if none was left."""
    return any(tx.values(statement, form_id=form_id, most=10) for statement in _DELETE_SOME)


def overdue(tx: Transaction, now: int) -> list[tuple[int, int]]:
    """The submissions whose further pieces never came, as pairs of owner id and RespondentID."""
    return tx.tuples(_OVERDUE, now=now)


def find_key(tx: Transaction, form_id: int, key: str) -> KnownKey | None:
    return tx.row(KnownKey, _FIND_KEY, form_id=form_id, key_digest=digest(key))


def taken_keys(tx: Transaction, keys: Iterable[tuple[int, str]]) -> set[tuple[int, str]]:
    """Those of the pairs of a form and a key that a submission has taken."""
    by_digest = {(form_id, digest(key)): (form_id, key) for form_id, key in keys}
    return {by_digest[row] for row in _TAKEN.select(tx, [*by_digest])}


def add_key(tx: Transaction, submission: StoredSubmission, key: str, fingerprint: bytes) -> None:
    add_keys(tx, [(submission.form_id, key, submission.respondent_id, fingerprint)])


def add_keys(tx: Transaction, keys: Iterable[tuple[int, str, int, bytes]]) -> None:
    """Each is a form, a key, the RespondentID that takes it, and a fingerprint."""
    _ADD_KEY.run(tx, [(form_id, digest(key), number, fingerprint) for form_id, key, number, fingerprint in keys])


def remove_key(tx: Transaction, form_id: int, key: str) -> None:
    tx.run(_REMOVE_KEY, form_id=form_id, key_digest=digest(key))
