"""Scans of what no index can search: a form's submissions, and a data model's objects. A caller may stop anywhere."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, case, func, select

from formrelay.forms.answers import Revision
from formrelay.store.engine.transaction import Statement, Transaction, by
from formrelay.store.queries import forms
from formrelay.store.queries.revisions import LARGE_BYTES
from formrelay.store.schema import model_objects, models, revisions, submissions

MOST_COUNTED = 10_000  # counting reads them all
_BATCH = 200
_ABOVE_EVERY_NUMBER = 2**62


class Undecoded(Struct, gc=False):
    """The newest revision of a submission. Its answers are still JSON, since a search skips most of them."""

    respondent_id: int
    submission_id: str
    key: str | None
    submitted_at: int
    by: str | None
    number: int
    form_version: int
    completed: bool
    answers: bytes

    def decode(self, tx: Transaction, form_id: int) -> Revision:
        """Decode the revision, without the details of its last edit."""
        return Revision(
            form=forms.definition(tx, form_id, self.form_version),
            form_id=form_id,
            form_version=self.form_version,
            respondent_id=self.respondent_id,
            submission_id=self.submission_id,
            key=self.key,
            submitted_at=self.submitted_at,
            by=self.by,
            number=self.number,
            completed=bool(self.completed),
            answers=msgspec.json.decode(self.answers),
        )


# Large answers are read one at a time, so that a batch is small whatever it holds.
_NEWEST = Statement(
    select(
        *submissions.c["respondent_id", "submission_id", "key", "submitted_at", "submitted_by"],
        *revisions.c["number", "form_version", "completed"],
        case((func.length(revisions.c.answers) <= LARGE_BYTES, revisions.c.answers)),
    )
    .join_from(submissions, revisions)
    .where(
        *by(submissions, "form_id"),
        submissions.c.respondent_id < bindparam("before"),
        ~submissions.c.deleted,
        revisions.c.number == submissions.c.revision,
    )
    .order_by(submissions.c.respondent_id.desc())
    .limit(_BATCH)
)
_SOME = (
    select(submissions.c.respondent_id)
    .where(*by(submissions, "form_id"), ~submissions.c.deleted)
    .limit(bindparam("most"))
)
_COUNT = Statement(select(func.count()).select_from(_SOME.subquery()))
_ANSWERS = Statement(select(revisions.c.answers).where(*by(revisions, "respondent_id", "number")))
_LOAD = select(models.c.load_id).where(*by(models, "id")).scalar_subquery()
_OBJECTS = Statement(
    select(*model_objects.c["id_digest", "object"])
    .where(model_objects.c.load_id == _LOAD, model_objects.c.id_digest > bindparam("after"))
    .order_by(model_objects.c.id_digest)
    .limit(_BATCH)
)


def newest_first(tx: Transaction, form_id: int, before: int | None) -> Iterator[Undecoded]:
    """Scan a form's submissions, newest first, with a RespondentID below `before`."""
    before = _ABOVE_EVERY_NUMBER if before is None else before
    while batch := tx.rows(Undecoded, _NEWEST, form_id=form_id, before=before):
        for row in batch:
            row.answers = row.answers or tx.value(_ANSWERS, respondent_id=row.respondent_id, number=row.number)
            if row.answers:  # or it has just been erased
                yield row
        before = batch[-1].respondent_id


def count_some(tx: Transaction, form_id: int) -> int:
    """Count a form's submissions, but only to one more than `MOST_COUNTED`."""
    return int(tx.value(_COUNT, form_id=form_id, most=MOST_COUNTED + 1))


def objects(tx: Transaction, model_id: int, after: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Scan a data model, giving each object's position in the scan and its JSON."""
    while batch := tx.tuples(_OBJECTS, id=model_id, after=after):
        yield from batch
        after = batch[-1][0]
