"""Submissions, and the keys by which they are known."""

from msgspec import Struct
from sqlalchemy import bindparam, delete, func, select, update

from formrelay.base.keys import digest
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries.identifiers import new_submission_id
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
_ADD = Statement(
    inserting(
        submissions,
        "submission_id",
        "form_id",
        "key",
        "revision",
        "submitted_at",
        "submitted_by",
        "token_id",
        "instance_id",
        "received_at",
    ).returning(submissions.c.respondent_id)
)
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
_ADD_KEY = Statement(inserting(submission_keys, "form_id", "key_digest", "respondent_id", "fingerprint"))


def add(
    tx: Transaction,
    form_id: int,
    key: str | None,
    submitted_at: int,
    submitted_by: str | None,
    token_id: int | None,
    instance_id: str | None,
    now: int,
) -> StoredSubmission:
    submission_id = new_submission_id()
    respondent_id = tx.value(
        _ADD,
        submission_id=submission_id,
        form_id=form_id,
        key=key,
        revision=1,
        submitted_at=submitted_at,
        submitted_by=submitted_by,
        token_id=token_id,
        instance_id=instance_id,
        received_at=now,
    )
    tx.effects.accepted += 1
    return StoredSubmission(respondent_id, submission_id, form_id, 1, token_id, instance_id, None, False)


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


def add_key(tx: Transaction, submission: StoredSubmission, key: str, fingerprint: bytes) -> None:
    tx.run(
        _ADD_KEY,
        form_id=submission.form_id,
        key_digest=digest(key),
        respondent_id=submission.respondent_id,
        fingerprint=fingerprint,
    )


def remove_key(tx: Transaction, form_id: int, key: str) -> None:
    tx.run(_REMOVE_KEY, form_id=form_id, key_digest=digest(key))
