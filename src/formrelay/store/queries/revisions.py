"""The revisions of submissions. One that a delivery carries never changes, except by being erased."""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Select, bindparam, case, delete, func, select, update

from formrelay.forms.answers import Answers, Revision
from formrelay.forms.period import Period
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries import forms
from formrelay.store.schema import deliveries, revisions, submissions

LARGE_BYTES = 32 * 1024
"""Work on more answers than this takes milliseconds, and is kept off the event loop."""
_PAGE_BYTES = 8 * 1024 * 1024


class Original(Struct, frozen=True):
    """What a field tool sent, as it came: the content itself, or the id of the file that holds it."""

    original_type: str | None = None
    original_file: str | None = None
    original: bytes | None = None


NO_ORIGINAL = Original()
Maker = tuple[int | None, int | None, int | None]
"""The member, the token and the source that made a revision. At most one is set."""


def _revision(
    tx: Transaction,
    form_id: int,
    respondent_id: int,
    submission_id: str,
    key: str | None,
    submitted_at: int,
    submitted_by: str | None,
    number: int,
    form_version: int,
    completed: bool,
    answers: bytes | None,
    created_at: int,
    modified_by: str | None,
    comment: str | None,
) -> Revision:
    return Revision(
        form=forms.definition(tx, form_id, form_version),
        form_id=form_id,
        form_version=form_version,
        respondent_id=respondent_id,
        submission_id=submission_id,
        key=key,
        submitted_at=submitted_at,
        by=submitted_by,
        number=number,
        completed=bool(completed),
        answers={} if answers is None else msgspec.json.decode(answers),
        modified_at=created_at if number > 1 else None,
        modified_by=modified_by,
        comment=comment,
        deleted=answers is None,
    )


_REVISIONS = select(
    *submissions.c["form_id", "respondent_id", "submission_id", "key", "submitted_at", "submitted_by"],
    *revisions.c["number", "form_version", "completed", "answers", "created_at", "modified_by", "comment"],
).join_from(submissions, revisions)
_OF_SUBMISSION = by(revisions, "respondent_id")
_THIS = by(revisions, "respondent_id", "number")
_ADD = ForEach(inserting(revisions, *revisions.c.keys()), *revisions.c)
_MAKE_NEWEST = Statement(updating(submissions, "revision").where(*by(submissions, "respondent_id")))
_FLOOR = Statement(select(submissions.c.revision_floor).where(*by(submissions, "respondent_id")))
_HIGHEST = Statement(select(func.max(submissions.c.revision), func.max(submissions.c.revision_floor)))
_RAISE_FLOOR = Statement(updating(submissions, "revision_floor"))
_GET = Statement(_REVISIONS.where(*_THIS))
_IS_LARGE = func.length(revisions.c.answers) > LARGE_BYTES
_TO_SEND = Statement(
    select(*(case((~_IS_LARGE, each)) if each is revisions.c.answers else each for each in _REVISIONS.selected_columns))
    .add_columns(_IS_LARGE, deliveries.c.number)
    .select_from(deliveries)
    .join(
        revisions,
        (revisions.c.respondent_id == deliveries.c.respondent_id) & (revisions.c.number == deliveries.c.revision),
    )
    .join(submissions, submissions.c.respondent_id == deliveries.c.respondent_id)
    .where(among(deliveries.c.number, "numbers"))
)
_NEWEST_FROM_VERSION = Statement(
    select(submissions.c.respondent_id, revisions.c.number)
    .join_from(submissions, revisions)
    .where(*by(submissions, "form_id"), submissions.c.respondent_id > bindparam("after"), ~submissions.c.deleted)
    .where(revisions.c.number == submissions.c.revision, revisions.c.form_version >= bindparam("version"))
    .where(submissions.c.enqueue_at.is_(None))
    .order_by(submissions.c.respondent_id)
    .limit(bindparam("most"))
)
_REPLACE_ANSWERS = Statement(updating(revisions, "answers").where(*_THIS))
_ORIGINALS = Statement(
    select(*columns_of(Original, revisions))
    .where(*_OF_SUBMISSION, revisions.c.number <= bindparam("number"), revisions.c.original_type.is_not(None))
    .order_by(revisions.c.number.desc())
    .limit(1)
)
_STILL_TO_SEND = select(deliveries.c.revision).where(
    *by(deliveries, "respondent_id"), deliveries.c.state.in_(("pending", "failed"))
)
_DROP = Statement(delete(revisions).where(*_OF_SUBMISSION, revisions.c.number.not_in(_STILL_TO_SEND)))
_BLANK = Statement(
    update(revisions).values(dict.fromkeys(("answers", "comment", *Original.__struct_fields__))).where(*_OF_SUBMISSION)
)


def add(
    tx: Transaction,
    revision: Revision,
    original: Original,
    now: int,
    maker: Maker = (None, None, None),
) -> None:
    add_all(tx, [(revision, original, maker, None)], now)
    if revision.number > 1:
        tx.run(_MAKE_NEWEST, respondent_id=revision.respondent_id, revision=revision.number)


def add_all(tx: Transaction, made: Iterable[tuple[Revision, Original, Maker, bytes | None]], now: int) -> None:
    """Store revisions, but make none the newest.

    Each comes with its original, its maker, and its answers if they are encoded already.
    """
    rows = [
        (
            revision.respondent_id,
            revision.number,
            revision.form_version,
            revision.completed,
            now,
            revision.modified_by,
            revision.comment,
            None if revision.deleted else encoded or msgspec.json.encode(revision.answers),
            original.original_type,
            original.original_file,
            original.original,
            *maker,
        )
        for revision, original, maker, encoded in made
    ]
    _ADD.run(tx, rows)


def floor(tx: Transaction, respondent_id: int) -> int:
    """The lowest number that is sure to be above all that receivers have seen before a restore. Else 0."""
    return int(tx.value(_FLOOR, respondent_id=respondent_id))


def next_number(tx: Transaction, newest: Revision) -> int:
    return max(newest.number + 1, floor(tx, newest.respondent_id))


def highest(tx: Transaction) -> int:
    return max(number or 0 for number in tx.tuples(_HIGHEST)[0])


def raise_floor(tx: Transaction, to: int) -> None:
    tx.run(_RAISE_FLOOR, revision_floor=to)


def find(tx: Transaction, respondent_id: int, number: int) -> Revision | None:
    return tx.row(partial(_revision, tx), _GET, respondent_id=respondent_id, number=number)


def get(tx: Transaction, respondent_id: int, number: int) -> Revision:
    """A revision that is known to be there: the newest, or one that an undelivered delivery carries."""
    [revision] = tx.rows(partial(_revision, tx), _GET, respondent_id=respondent_id, number=number)
    return revision


def to_send(tx: Transaction, delivery_numbers: list[int]) -> dict[int, Revision | Literal["large"]]:
    """The revisions that deliveries carry, by their numbers. A large one must be read alone."""
    rows = tx.tuples(_TO_SEND, numbers=as_list(delivery_numbers))
    return {row[-1]: "large" if row[-2] else _revision(tx, *row[:-2]) for row in rows}


def newest_from_version(tx: Transaction, form_id: int, version: int, after: int, most: int) -> list[tuple[int, int]]:
    """RespondentID and newest revision of the whole submissions that are on this version of a form or a later one."""
    return tx.tuples(_NEWEST_FROM_VERSION, form_id=form_id, version=version, after=after, most=most)


def history(tx: Transaction, respondent_id: int, paging: Paging) -> Page[Revision]:
    query = _REVISIONS.where(submissions.c.respondent_id == respondent_id)
    return _page(tx, query, revisions.c.number, paging)


def newest_of_form(tx: Transaction, form_id: int, paging: Paging, period: Period | None = None) -> Page[Revision]:
    query = _REVISIONS.where(
        submissions.c.form_id == form_id, ~submissions.c.deleted, revisions.c.number == submissions.c.revision
    )
    if period:
        # The sum keeps the index by time out of it: with that, every page would sort the whole period.
        query = query.where((submissions.c.submitted_at + 0).between(period.since, period.until - 1))
    return _page(tx, query, submissions.c.respondent_id, paging)


def _page(tx: Transaction, query: Select[Any], number: ColumnElement[int], paging: Paging) -> Page[Revision]:
    """Read a page of revisions. A page of large ones ends early, since a thousand of them could be gigabytes."""
    texts = (revisions.c.answers, revisions.c.comment, submissions.c.key, submissions.c.submitted_by)
    sizes = query.with_only_columns(*map(func.length, texts), maintain_column_froms=True)
    totals = accumulate(read_page(tx, lambda *lengths: sum(filter(None, lengths)), sizes, number, paging).items)
    fitting = next((count for count, total in enumerate(totals, 1) if total >= _PAGE_BYTES), paging.limit)
    return read_page(tx, partial(_revision, tx), query, number, replace(paging, limit=fitting))


def original(tx: Transaction, respondent_id: int, number: int) -> Original | None:
    """The last original record that came with this revision or an earlier one."""
    return tx.row(Original, _ORIGINALS, respondent_id=respondent_id, number=number)


def replace_answers(tx: Transaction, respondent_id: int, number: int, answers: Answers) -> None:
    """Replace a revision's answers. Allowed only before any delivery of it is enqueued."""
    tx.run(_REPLACE_ANSWERS, respondent_id=respondent_id, number=number, answers=msgspec.json.encode(answers))


def erase(tx: Transaction, respondent_id: int) -> None:
    """Erase a submission's revisions. An unsent `deleted` event keeps its emptied revision, and so its bytes."""
    tx.run(_DROP, respondent_id=respondent_id)
    tx.run(_BLANK, respondent_id=respondent_id)
    tx.effects.erased = True
