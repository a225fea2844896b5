"""The submissions that came from KoboToolbox. They alone have an instance id and began as JSON."""

import msgspec
from msgspec import Struct
from sqlalchemy import select

from formrelay.formats.kobo import VALIDATION_STATUS
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by
from formrelay.store.schema import field_states, revisions, submissions


class KoboRecord(Struct, frozen=True):
    id: str  # the SubmissionID
    key: str  # Kobo's `_id`
    instance_id: str
    validation_status: str | None
    deleted: bool
    digest: str | None  # of the newest record that came, if that is known


class _Status(Struct):
    uid: object = msgspec.field(default=None, name=VALIDATION_STATUS)


_first = revisions.alias("first_revision")
# Deleting erases the first revision. What is left of such a submission can take no harm from being mistaken.
_FROM_KOBO = submissions.c.instance_id.is_not(None) & (
    submissions.c.deleted
    | select(_first.c.number)
    .where(_first.c.respondent_id == submissions.c.respondent_id, _first.c.number == 1)
    .where(_first.c.original_type == "application/json")
    .exists()
)
_IS_ONE = Statement(select(submissions.c.respondent_id).where(*by(submissions, "respondent_id"), _FROM_KOBO))


def came_from_kobo(tx: Transaction, respondent_id: int) -> bool:
    return tx.value(_IS_ONE, respondent_id=respondent_id) is not None


def _record(
    submission_id: str, key: str, instance_id: str, answers: bytes | None, deleted: bool, digest: str | None
) -> KoboRecord:
    status = answers and msgspec.json.decode(answers, type=_Status).uid
    return KoboRecord(
        submission_id, key, instance_id, status if isinstance(status, str) else None, bool(deleted), digest
    )


def page(tx: Transaction, form_id: int, paging: Paging) -> Page[KoboRecord]:
    query = (
        select(*submissions.c["submission_id", "key", "instance_id"], revisions.c.answers, submissions.c.deleted)
        .add_columns(field_states.c.digest)
        .join_from(submissions, revisions)
        .outerjoin_from(submissions, field_states)
        .where(submissions.c.form_id == form_id, revisions.c.number == submissions.c.revision, _FROM_KOBO)
    )
    return read_page(tx, _record, query, submissions.c.respondent_id, paging)
