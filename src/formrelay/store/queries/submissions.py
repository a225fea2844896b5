"""Submissions, and the keys by which they are known."""

from msgspec import Struct
from sqlalchemy import bindparam, func, select, update

from formrelay.base.keys import digest
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries.identifiers import new_guid
from formrelay.store.schema import forms, submission_keys, submissions


class StoredSubmission(Struct, frozen=True):
    id: int  # the RespondentID
    guid: str
    form_id: int
    revision: int  # the newest
    token_id: int | None
    instance_id: str | None
    announce_at: int | None
    deleted: bool


class KnownKey(Struct, frozen=True):
    submission_id: int
    fingerprint: bytes


_STORED = select(*columns_of(StoredSubmission, submissions))
_THIS = by(submissions, "id")
_ADD = Statement(
    inserting(
        submissions, "guid", "form_id", "key", "revision", "submitted_at", "submitted_by", "token_id", "instance_id"
    ).returning(submissions.c.id)
)
_GET = Statement(_STORED.where(*_THIS))
_BY_GUID = Statement(_STORED.join(forms).where(*by(submissions, "guid"), *by(forms, "owner_id")))
_NEXT = Statement(
    _STORED.where(
        *by(submissions, "form_id"),
        submissions.c.id > bindparam("after"),
        submissions.c.submitted_at >= bindparam("since"),
    )
    .order_by(submissions.c.id)
    .limit(1)
)
_COUNT = Statement(select(func.count()).where(*by(submissions, "form_id"), ~submissions.c.deleted))
_SET_INSTANCE = Statement(updating(submissions, "instance_id").where(*_THIS))
_SET_ANNOUNCE_AT = Statement(updating(submissions, "announce_at").where(*_THIS))
_MARK_DELETED = Statement(update(submissions).values(deleted=True, submitted_by=None, announce_at=None).where(*_THIS))
_OVERDUE = Statement(
    select(forms.c.owner_id, submissions.c.id)
    .join_from(submissions, forms)
    .where(submissions.c.announce_at <= bindparam("now"))
    .order_by(submissions.c.announce_at)
)
_FIND_KEY = Statement(
    select(*columns_of(KnownKey, submission_keys)).where(*by(submission_keys, "form_id", "key_digest"))
)
_ADD_KEY = Statement(inserting(submission_keys, "form_id", "key_digest", "submission_id", "fingerprint"))


def add(
    tx: Transaction,
    form_id: int,
    key: str | None,
    submitted_at: int,
    submitted_by: str | None,
    token_id: int | None,
    instance_id: str | None,
) -> StoredSubmission:
    guid = new_guid()
    respondent_id = tx.value(
        _ADD,
        guid=guid,
        form_id=form_id,
        key=key,
        revision=1,
        submitted_at=submitted_at,
        submitted_by=submitted_by,
        token_id=token_id,
        instance_id=instance_id,
    )
    tx.effects.accepted += 1
    return StoredSubmission(respondent_id, guid, form_id, 1, token_id, instance_id, None, False)


def get(tx: Transaction, respondent_id: int) -> StoredSubmission | None:
    return tx.row(StoredSubmission, _GET, id=respondent_id)


def by_guid(tx: Transaction, owner_id: int, guid: str) -> StoredSubmission | None:
    return tx.row(StoredSubmission, _BY_GUID, owner_id=owner_id, guid=guid.lower())


def next_after(tx: Transaction, form_id: int, after: int, since: int) -> StoredSubmission | None:
    return tx.row(StoredSubmission, _NEXT, form_id=form_id, after=after, since=since)


def count(tx: Transaction, form_id: int) -> int:
    return int(tx.value(_COUNT, form_id=form_id))


def set_instance_id(tx: Transaction, respondent_id: int, instance_id: str | None) -> None:
    tx.run(_SET_INSTANCE, id=respondent_id, instance_id=instance_id)


def set_announce_at(tx: Transaction, respondent_id: int, moment: int | None) -> None:
    tx.run(_SET_ANNOUNCE_AT, id=respondent_id, announce_at=moment)


def mark_deleted(tx: Transaction, respondent_id: int) -> None:
    tx.run(_MARK_DELETED, id=respondent_id)


def overdue(tx: Transaction, now: int) -> list[tuple[int, int]]:
    """Those whose further pieces never came, each with its owner first."""
    return tx.tuples(_OVERDUE, now=now)


def find_key(tx: Transaction, form_id: int, key: str) -> KnownKey | None:
    return tx.row(KnownKey, _FIND_KEY, form_id=form_id, key_digest=digest(key))


def add_key(tx: Transaction, submission: StoredSubmission, key: str, fingerprint: bytes) -> None:
    tx.run(
        _ADD_KEY,
        form_id=submission.form_id,
        key_digest=digest(key),
        submission_id=submission.id,
        fingerprint=fingerprint,
    )
