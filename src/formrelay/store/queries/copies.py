"""Queries on what each destination's receiver has of each submission."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import and_, bindparam, exists, false, func, insert, literal, select, true, update

from formrelay.destinations.copies import Copy
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries.deliveries import IS_FAILED, IS_PENDING
from formrelay.store.queries.destinations import Destination
from formrelay.store.schema import copies, deliveries, destinations, submissions

CopyKey = tuple[int, int]
"""A destination's id and a RespondentID."""


class CopyCounts(Struct, frozen=True):
    """How a destination's submissions stand. One that it rightly does not hold is in none of these."""

    in_step: int
    waiting: int
    out_of_step: int
    skipped: int
    unchecked: int  # not yet compared with the destination's newest settings
    failed: int  # its deliveries in the error queue


_FIELDS = Copy.__struct_fields__
# "+ 0" keeps a planner from choosing the index that has all of a destination's copies.
_THIS = *by(copies, "respondent_id"), copies.c.destination_id + 0 == bindparam("destination_id")
_GET = Statement(select(*columns_of(Copy, copies)).where(*_THIS))
_KEY = copies.c["destination_id", "respondent_id"]
_GET_ALL = Statement(
    select(*_KEY, *columns_of(Copy, copies)).where(
        among(copies.c.respondent_id, "respondent_ids"), among(copies.c.destination_id + 0, "destination_ids")
    )
)
_UNKNOWN = Copy()
_ADD = ForEach(inserting(copies, *copies.c.keys()), *_KEY, *copies.c[_FIELDS])
_ADD_QUEUED = Statement(
    insert(copies)
    .inline()
    .from_select(
        ["respondent_id", "destination_id", "queued_revision", "first_revision", "last_delivery", "state", "awaiting"],
        select(
            deliveries.c.respondent_id,
            deliveries.c.destination_id,
            deliveries.c.revision,
            deliveries.c.revision.label("first_revision"),
            deliveries.c.number,
            literal("in_step"),
            true(),
        ).where(among(deliveries.c.number, "numbers")),
    )
)

_CHECKED = select(func.count()).where(*by(copies, "destination_id"), copies.c.respondent_id <= bindparam("checked"))
_IS_WAITING = exists().where(
    deliveries.c.respondent_id == copies.c.respondent_id,
    deliveries.c.destination_id + 0 == copies.c.destination_id,
    IS_PENDING,
)
_AWAITING, _DECIDED = copies.c.awaiting == true(), copies.c.awaiting == false()
# A delivery that only repeated what the receiver had confirmed leaves the copy as it was, even if it never arrives.
_WAS_REPEAT = and_(
    copies.c.generation == bindparam("generation"),
    copies.c.state != "out_of_step",
    exists().where(
        deliveries.c.number == copies.c.last_delivery,
        deliveries.c.revision == copies.c.confirmed_revision,
        (deliveries.c.event == "deleted") == copies.c.confirmed_deleted,
    ),
)
_UNDELIVERED = _CHECKED.where(_AWAITING, ~_IS_WAITING)
_COUNTS = Statement(
    select(
        *(
            query.scalar_subquery()
            for query in (
                _CHECKED.where(_DECIDED, copies.c.state == "in_step"),
                _CHECKED.where(_AWAITING, _IS_WAITING),
                _CHECKED.where(_DECIDED, copies.c.state == "out_of_step"),
                _UNDELIVERED.where(~_WAS_REPEAT, (copies.c.state != "absent") | copies.c.ever_sent),
                _UNDELIVERED.where(_WAS_REPEAT, copies.c.state == "in_step"),
                _UNDELIVERED.where(_WAS_REPEAT, copies.c.state == "skipped"),
                _CHECKED.where(_DECIDED, copies.c.state == "skipped"),
                select(func.count()).where(
                    *by(submissions, "form_id"), submissions.c.respondent_id > bindparam("checked")
                ),
                select(func.count()).where(
                    *by(deliveries, "queue_id"),
                    IS_FAILED,
                    deliveries.c.destination_id + 0 == bindparam("destination_id"),
                ),
            )
        )
    )
)
_CONFIRMED = Statement(
    select(func.count()).where(
        *by(copies, "destination_id", "generation"),
        copies.c.confirmed_revision.is_not(None),
        copies.c.confirmed_deleted == false(),
    )
)
_ABOVE_EVERY_ID = 2**62

_IS_KNOWN = exists().where(
    copies.c.respondent_id == submissions.c.respondent_id, copies.c.destination_id == destinations.c.id
)
_ADD_MISSING = Statement(
    insert(copies)
    .inline()
    .from_select(
        ["respondent_id", "destination_id", "first_revision"],
        select(submissions.c.respondent_id, destinations.c.id, literal(0))
        .join_from(
            submissions, destinations, and_(submissions.c.form_id == destinations.c.form_id, ~destinations.c.deleted)
        )
        .where(~_IS_KNOWN, among(destinations.c.id, "destination_ids")),
    )
)
_DOUBT_ALL = Statement(
    update(copies).values(ever_sent=True, state="out_of_step").where(among(copies.c.destination_id, "destination_ids"))
)


def get(tx: Transaction, destination_id: int, respondent_id: int) -> Copy | None:
    return tx.row(Copy, _GET, destination_id=destination_id, respondent_id=respondent_id)


def get_all(tx: Transaction, keys: Sequence[CopyKey]) -> dict[CopyKey, Copy]:
    """It may find more: the copy of any of these submissions at any of these destinations."""
    if not keys:
        return {}
    destination_ids, respondent_ids = (as_list(set(each)) for each in zip(*keys, strict=True))
    rows = tx.tuples(_GET_ALL, respondent_ids=respondent_ids, destination_ids=destination_ids)
    return {row[:2]: Copy(*row[2:]) for row in rows}


def put(tx: Transaction, destination_id: int, respondent_id: int, copy: Copy, old: Copy | None) -> None:
    """Store a copy in place of `old`, which is what `get` gave."""
    if copy != (old or _UNKNOWN):
        (_replacing(*_FIELDS) if old else _ADD).run(tx, [(destination_id, respondent_id, *astuple(copy))])


def put_all(tx: Transaction, new: Mapping[CopyKey, Copy], old: Mapping[CopyKey, Copy]) -> None:
    """Store copies in place of what `get_all` gave."""
    _ADD.run(tx, [key + astuple(copy) for key, copy in new.items() if key not in old and copy != _UNKNOWN])
    keys = [key for key in new if key in old]
    before, after = (zip(*[astuple(each[key]) for key in keys], strict=True) for each in (old, new))
    # Most changes leave the indexed fields alone, and are much quicker if they do not name them.
    if changed := {name: values for name, was, values in zip(_FIELDS, before, after, strict=False) if values != was}:
        _replacing(*changed).run(tx, [*zip(*zip(*keys, strict=True), *changed.values(), strict=True)])


@lru_cache(64)
def _replacing(*fields: str) -> ForEach:
    return ForEach(updating(copies, *fields).where(*_THIS), *_KEY, *copies.c[fields])


def add_queued(tx: Transaction, delivery_numbers: list[int]) -> None:
    """Add a copy that awaits each of these deliveries. None may exist yet."""
    if delivery_numbers:
        tx.run(_ADD_QUEUED, numbers=as_list(delivery_numbers))


def count(tx: Transaction, destination: Destination) -> CopyCounts:
    checked = _ABOVE_EVERY_ID if destination.checked_up_to is None else destination.checked_up_to
    place = {"destination_id": destination.id, "form_id": destination.form_id, "queue_id": destination.queue_id}
    [row] = tx.tuples(_COUNTS, checked=checked, generation=destination.generation, **place)
    in_step, waiting, wrong, not_delivered, still_in_step, still_skipped, skipped, unchecked, failed = row
    in_step, skipped = in_step + still_in_step, skipped + still_skipped
    if destination.is_notification:  # sending one again is not harmless, so nothing urges its owner to
        return CopyCounts(in_step, waiting, 0, skipped + wrong + not_delivered, unchecked, failed)
    return CopyCounts(in_step, waiting, wrong + not_delivered, skipped, unchecked, failed)


def count_confirmed(tx: Transaction, destination: Destination) -> int:
    """How many submissions the receiver has confirmed that it holds."""
    return int(tx.value(_CONFIRMED, destination_id=destination.id, generation=destination.generation))


def doubt_all(tx: Transaction, destination_ids: list[int]) -> None:
    """Record that these destinations' receivers may hold any state of each of their forms' submissions."""
    for statement in (_ADD_MISSING, _DOUBT_ALL):
        tx.run(statement, destination_ids=as_list(destination_ids))
