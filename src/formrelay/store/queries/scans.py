"""Scans of what no index can search: a form's submissions, and a data model's objects. A caller may stop anywhere."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, case, func, select

from formrelay.forms.answers import Revision
from formrelay.forms.period import Period
from formrelay.store.engine.transaction import Statement, Transaction, by
from formrelay.store.queries import forms
from formrelay.store.queries.revisions import LARGE_BYTES
from formrelay.store.schema import model_objects, models, revisions, submissions

MOST_COUNTED = 10_000  # counting reads them all
_BATCH = 200

First = Literal["newest", "oldest"]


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
_ROWS = (
    select(
        *submissions.c["respondent_id", "submission_id", "key", "submitted_at", "submitted_by"],
        *revisions.c["number", "form_version", "completed"],
        case((func.length(revisions.c.answers) <= LARGE_BYTES, revisions.c.answers)),
    )
    .join_from(submissions, revisions)
    .where(*by(submissions, "form_id"), ~submissions.c.deleted, revisions.c.number == submissions.c.revision)
    .limit(_BATCH)
)
_TIME, _NUMBER = submissions.c.submitted_at, submissions.c.respondent_id
_SINCE, _UNTIL = bindparam("since") <= _TIME, bindparam("until") > _TIME
# Submissions of one moment are read apart, since SQLite seeks in the index by only the first of a pair of columns.
_SAME_TIME = _ROWS.where(bindparam("at") == _TIME)
_BY_TIME = {
    "newest": (
        Statement(_SAME_TIME.where(bindparam("after") > _NUMBER).order_by(_NUMBER.desc())),
        Statement(_ROWS.where(_SINCE, _UNTIL).order_by(_TIME.desc(), _NUMBER.desc())),
    ),
    "oldest": (
        Statement(_SAME_TIME.where(bindparam("after") < _NUMBER).order_by(_NUMBER)),
        Statement(_ROWS.where(_SINCE, _UNTIL).order_by(_TIME, _NUMBER)),
    ),
}
_TIME_OF = Statement(select(_TIME).where(*by(submissions, "form_id", "respondent_id")))
_COUNT_IN_PERIOD = Statement(
    select(func.count()).where(*by(submissions, "form_id"), _SINCE, _UNTIL, ~submissions.c.deleted)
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


def by_time(
    tx: Transaction, form_id: int, period: Period, after: int | None, first: First = "newest"
) -> Iterator[Undecoded]:
    """Scan a form's submissions by their time and then their number, from the one that follows `after`."""
    same_time, other_times = _BY_TIME[first]
    since, until = period.since, period.until
    at = None if after is None else tx.value(_TIME_OF, form_id=form_id, respondent_id=after)
    while True:
        batch = []
        if at is not None:
            if period.since <= at < period.until:
                batch = tx.rows(Undecoded, same_time, form_id=form_id, at=at, after=after)
            since, until = (since, min(until, at)) if first == "newest" else (max(since, at + 1), until)
        if not (batch := batch or tx.rows(Undecoded, other_times, form_id=form_id, since=since, until=until)):
            return
        for row in batch:
            row.answers = row.answers or tx.value(_ANSWERS, respondent_id=row.respondent_id, number=row.number)
            if row.answers:  # or it has just been erased
                yield row
        at, after = batch[-1].submitted_at, batch[-1].respondent_id


def count(tx: Transaction, form_id: int, period: Period) -> int:
    return int(tx.value(_COUNT_IN_PERIOD, form_id=form_id, since=period.since, until=period.until))


def count_some(tx: Transaction, form_id: int) -> int:
    """Count a form's submissions, but only to one more than `MOST_COUNTED`."""
    return int(tx.value(_COUNT, form_id=form_id, most=MOST_COUNTED + 1))


def objects(tx: Transaction, model_id: int, after: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Scan a data model, giving each object's position in the scan and its JSON."""
    while batch := tx.tuples(_OBJECTS, id=model_id, after=after):
        yield from batch
        after = batch[-1][0]
