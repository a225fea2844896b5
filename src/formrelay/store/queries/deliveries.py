"""Queries on deliveries. A queue's order is the position of its pending ones."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Integer,
    Update,
    bindparam,
    case,
    cast,
    delete,
    func,
    literal_column,
    or_,
    select,
    update,
)

from formrelay.destinations.events import Event
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.queries.identifiers import new_delivery_ids
from formrelay.store.schema import deliveries, destinations, forms, submissions

DeliveryState = Literal["pending", "delivered", "failed", "discarded"]


class Delivery(Struct, frozen=True):
    number: int
    id: str
    queue_id: int
    destination_id: int
    respondent_id: int
    revision: int
    event: Event
    state: DeliveryState
    created_at: int
    finished_at: int | None
    tries: int
    server_errors: int
    next_attempt_at: int | None
    held: bool
    position: int


class ListedDelivery(Delivery, frozen=True):
    submission_id: str
    form_id: int


class DeliveryFilter(Struct, frozen=True):
    state: DeliveryState | None = None
    destination_id: int | None = None
    queue_id: int | None = None
    submission_id: str | None = None
    form_id: int | None = None


def _in_state(state: DeliveryState) -> ColumnElement[bool]:
    # Written out in the SQL: a database uses a partial index only if it can see the value.
    return deliveries.c.state == literal_column(f"'{state}'")


IS_PENDING, IS_FAILED = _in_state("pending"), _in_state("failed")
_UNDELIVERED = or_(IS_PENDING, IS_FAILED)
_FRESH_SCHEDULE: dict[str, Any] = {"tries": 0, "server_errors": 0, "next_attempt_at": None, "held": False}
_IN_QUEUE = by(deliveries, "queue_id")
_THIS = by(deliveries, "number")
_PAIR = by(deliveries, "respondent_id")[0], deliveries.c.destination_id + 0 == bindparam("destination_id")
# Deliveries that were put ahead have positions below 0, in the order of their numbers.
_AHEAD = deliveries.c.number - literal_column(str(2**62))
_BEFORE_ALL = -(2**62)
_LAST_POSITION = (
    select(func.coalesce(func.max(deliveries.c.position), 0))
    .where(*_IN_QUEUE, IS_PENDING, deliveries.c.position > 0)
    .correlate(None)
)
_END = _LAST_POSITION.scalar_subquery() + 1
_DELIVERIES = select(*columns_of(Delivery, deliveries))
_LISTED = select(*columns_of(ListedDelivery, deliveries, submissions)).join_from(deliveries, submissions)


def _ending(state: DeliveryState) -> Update:
    return updating(deliveries, "finished_at").values(state=state, next_attempt_at=None, held=False)


_NEW = ("id", "position", "created_at", "queue_id", "destination_id", "respondent_id", "revision", "event")
_ADD = ForEach(inserting(deliveries, *_NEW).values(state="pending"), *deliveries.c[_NEW])
_ADD_ONE = Statement(inserting(deliveries, *_NEW).values(position=_END, state="pending").returning(deliveries.c.number))
_GET_ALL = Statement(_DELIVERIES.where(among(deliveries.c.number, "numbers")))
_FRONT = (
    select(deliveries.c.number).where(*_IN_QUEUE, IS_PENDING).order_by(deliveries.c.position).limit(500).correlate(None)
)
_END_WAITS = Statement(
    update(deliveries)
    .values(next_attempt_at=None)
    .where(deliveries.c.number.in_(_FRONT), deliveries.c.next_attempt_at.is_not(None))
)
_BY_ID = Statement(_LISTED.join(forms).where(*by(deliveries, "id"), *by(forms, "owner_id")))
_NEXT_PENDING = ForEach(
    _DELIVERIES.where(*_IN_QUEUE, IS_PENDING, deliveries.c.position > bindparam("after"))
    .order_by(deliveries.c.position)
    .limit(bindparam("most")),
    deliveries.c.queue_id,
    Column("most", Integer),
    Column("after", BigInteger),
)
_FAILED_AFTER = _DELIVERIES.where(*_IN_QUEUE, IS_FAILED, deliveries.c.number > bindparam("after"))
_NEXT_FAILED = Statement(_FAILED_AFTER.order_by(deliveries.c.number).limit(1))
_NEXT_FAILED_TO = Statement(_FAILED_AFTER.where(_PAIR[1]).order_by(deliveries.c.number).limit(1))
_END_AS = {
    state: ForEach(_ending(state).where(*_THIS), *deliveries.c["number", "finished_at"])
    for state in ("delivered", "failed", "discarded")
}
_SCHEDULE = Statement(updating(deliveries, *_FRESH_SCHEDULE).where(*_THIS))
_PENDING_AGAIN = update(deliveries).values(state="pending", finished_at=None, **_FRESH_SCHEDULE).where(*_THIS)
_REQUEUE = Statement(_PENDING_AGAIN.values(position=_END))
_PUT_AHEAD = Statement(_PENDING_AGAIN.values(position=_AHEAD))
_UNDELIVERED_OF = Statement(_DELIVERIES.where(*_PAIR, _UNDELIVERED).order_by(deliveries.c.number))
_NEXT_OF = Statement(
    select(deliveries.c.id)
    .where(*_PAIR, deliveries.c.number > bindparam("after"))
    .order_by(deliveries.c.number.desc())
    .limit(1)
)
_DISCARD_FAILED_OF = Statement(_ending("discarded").where(*_PAIR, IS_FAILED).returning(deliveries.c.event))
_DISCARD_FAILED = Statement(_ending("discarded").where(*_IN_QUEUE, IS_FAILED))
_DISCARD_TO = Statement(_ending("discarded").where(*by(deliveries, "destination_id"), _UNDELIVERED))
_DISCARD_DATA = Statement(
    _ending("discarded")
    .where(*by(deliveries, "respondent_id"), _UNDELIVERED, deliveries.c.event != "deleted")
    .returning(deliveries.c.queue_id)
)
_LAST_NUMBER = Statement(select(func.max(deliveries.c.number)))
_MADE_SINCE = Statement(
    select(*deliveries.c["destination_id", "event"])
    .where(*by(deliveries, "respondent_id"), deliveries.c.number > bindparam("after"))
    .order_by(deliveries.c.number)
)
_LAST_IN_QUEUES = ForEach(
    select(cast(bindparam("queue_id"), BigInteger), _LAST_POSITION.scalar_subquery()), deliveries.c.queue_id
)
_MOVE = Statement(
    updating(deliveries, "queue_id")
    .values(
        position=case(
            (IS_PENDING & (deliveries.c.position > 0), deliveries.c.position + bindparam("behind")),
            else_=deliveries.c.position,
        ),
        **_FRESH_SCHEDULE,
    )
    .where(*by(deliveries, "destination_id"), _UNDELIVERED)
)
_EXPIRED = (
    select(deliveries.c.number)
    .where(deliveries.c.finished_at < bindparam("before"), ~IS_FAILED)
    .limit(100)
    .correlate(None)
)
_REMOVE_EXPIRED = Statement(delete(deliveries).where(deliveries.c.number.in_(_EXPIRED)))


def add_all(tx: Transaction, new: Sequence[tuple[int, int, int, int, Event]], now: int) -> list[tuple[int, str]]:
    """Add deliveries at the ends of their queues, and return the number and the id of each.

    Each is given as its queue, destination, RespondentID, revision and event.
    """
    ids = new_delivery_ids(len(new))
    if len(new) == 1:  # which saves a round trip
        return [(tx.value(_ADD_ONE, **dict(zip(_NEW, (ids[0], None, now, *new[0]), strict=True))), ids[0])]
    ends, rows = dict(_LAST_IN_QUEUES.select(tx, [*{each[:1] for each in new}])), []
    for delivery_id, each in zip(ids, new, strict=True):
        ends[each[0]] += 1
        rows.append((delivery_id, ends[each[0]], now, *each))
    return [*zip(_ADD.insert(tx, rows), ids, strict=True)]


def get_all(tx: Transaction, numbers: list[int]) -> dict[int, Delivery]:
    return {each.number: each for each in tx.rows(Delivery, _GET_ALL, numbers=as_list(numbers))}


def by_id(tx: Transaction, owner_id: int, delivery_id: str) -> ListedDelivery | None:
    return tx.row(ListedDelivery, _BY_ID, owner_id=owner_id, id=delivery_id)


def last_number(tx: Transaction) -> int:
    return tx.value(_LAST_NUMBER) or 0


def made_since(tx: Transaction, respondent_id: int, after: int) -> list[tuple[int, str]]:
    """The destination and the event of each of a submission's deliveries with a number above `after`."""
    return tx.tuples(_MADE_SINCE, respondent_id=respondent_id, after=after)


def next_pending(tx: Transaction, queue_id: int, most: int, after: int) -> list[Delivery]:
    """`after` is a position."""
    return [*starmap(Delivery, _NEXT_PENDING.select(tx, [(queue_id, most, after)]))]


def fronts(tx: Transaction, sizes: dict[int, int]) -> dict[int, list[Delivery]]:
    """For each queue, that many of its first pending deliveries."""
    found: dict[int, list[Delivery]] = {queue_id: [] for queue_id in sizes}
    for each in starmap(Delivery, _NEXT_PENDING.select(tx, [(*size, _BEFORE_ALL) for size in sizes.items()])):
        found[each.queue_id].append(each)
    return found


def first_pending(tx: Transaction, queue_id: int) -> Delivery | None:
    return next(iter(next_pending(tx, queue_id, 1, _BEFORE_ALL)), None)


def next_failed(tx: Transaction, queue_id: int, destination_id: int | None, after: int) -> Delivery | None:
    if destination_id is None:
        return tx.row(Delivery, _NEXT_FAILED, queue_id=queue_id, after=after)
    return tx.row(Delivery, _NEXT_FAILED_TO, queue_id=queue_id, destination_id=destination_id, after=after)


def page(tx: Transaction, owner_id: int, wanted: DeliveryFilter, paging: Paging) -> Page[ListedDelivery]:
    owned = select(destinations.c.id).join(forms).where(forms.c.owner_id == owner_id)
    filters = (
        (deliveries.c.destination_id, wanted.destination_id),
        (deliveries.c.queue_id, wanted.queue_id),
        (submissions.c.submission_id, wanted.submission_id),
        (submissions.c.form_id, wanted.form_id),
    )
    # "+ 0" keeps the owner test from choosing the index, which would sort all of an owner's deliveries for one page.
    query = _LISTED.where((deliveries.c.destination_id + 0).in_(owned))
    query = query.where(*(column == value for column, value in filters if value is not None))
    if wanted.state:
        query = query.where(_in_state(wanted.state))
    return read_page(tx, ListedDelivery, query, deliveries.c.number, paging)


def end(tx: Transaction, number: int, state: DeliveryState, now: int) -> None:
    end_all(tx, state, [(number, now)])


def end_all(tx: Transaction, state: DeliveryState, ended: Sequence[tuple[int, int]]) -> None:
    """Each is a delivery's number, and when it ended."""
    _END_AS[state].run(tx, ended)


def end_waits(tx: Transaction, queue_id: int) -> None:
    """Make due all that wait for a retry, which can be several after attempts in parallel."""
    tx.run(_END_WAITS, queue_id=queue_id)


def schedule(
    tx: Transaction, number: int, tries: int = 0, server_errors: int = 0, at: int | None = None, *, held: bool = False
) -> None:
    """Set a pending delivery's place in its retry schedule. The defaults start the schedule again."""
    tx.run(_SCHEDULE, number=number, tries=tries, server_errors=server_errors, next_attempt_at=at, held=held)


def requeue(tx: Transaction, delivery: Delivery, *, ahead: bool = False) -> None:
    tx.run(_PUT_AHEAD if ahead else _REQUEUE, number=delivery.number, queue_id=delivery.queue_id)


def undelivered_of(tx: Transaction, destination_id: int, respondent_id: int) -> list[Delivery]:
    """A submission's pending and failed deliveries to one destination, oldest first."""
    return tx.rows(Delivery, _UNDELIVERED_OF, destination_id=destination_id, respondent_id=respondent_id)


def newer_than(tx: Transaction, delivery: Delivery) -> str | None:
    """The id of the newest delivery of the same submission to the same destination, if that is another."""
    pair = {"destination_id": delivery.destination_id, "respondent_id": delivery.respondent_id}
    newer: str | None = tx.value(_NEXT_OF, after=delivery.number, **pair)
    return newer


def discard_failed_of(tx: Transaction, destination_id: int, respondent_id: int, now: int) -> list[Event]:
    return tx.values(_DISCARD_FAILED_OF, destination_id=destination_id, respondent_id=respondent_id, finished_at=now)


def discard_failed(tx: Transaction, queue_id: int, now: int) -> int:
    return tx.run(_DISCARD_FAILED, queue_id=queue_id, finished_at=now)


def discard_undelivered(tx: Transaction, destination_id: int, now: int) -> None:
    tx.run(_DISCARD_TO, destination_id=destination_id, finished_at=now)


def discard_data(tx: Transaction, respondent_id: int, now: int) -> set[int]:
    """Discard the undelivered deliveries that would carry a submission's answers. Returns their queues."""
    return set(tx.values(_DISCARD_DATA, respondent_id=respondent_id, finished_at=now))


def move_undelivered(tx: Transaction, destination_id: int, queue_id: int) -> None:
    """Move a destination's undelivered deliveries to the end of another queue, in order, with new schedules."""
    [(_, last)] = _LAST_IN_QUEUES.select(tx, [(queue_id,)])
    tx.run(_MOVE, destination_id=destination_id, queue_id=queue_id, behind=last)


def remove_some_expired(tx: Transaction, before: int) -> bool:
    return tx.run(_REMOVE_EXPIRED, before=before) > 0
