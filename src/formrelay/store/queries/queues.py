"""Queries on queues. What a queue is doing follows from its first pending delivery, and is not stored twice."""

import secrets
from collections import defaultdict
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, and_, bindparam, exists, func, or_, select, update

from formrelay.base.keys import digest
from formrelay.destinations.registry import decode_settings
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.queries.deliveries import IS_FAILED, IS_PENDING
from formrelay.store.schema import deliveries, destinations, nodes, queues

QueueState = Literal["idle", "sending", "waiting", "held", "paused"]


class Queue(Struct, frozen=True):
    id: int
    owner_id: int
    url: str
    paused: bool
    due_at: int | None
    failing_since: int | None
    stalled: bool
    failures_alerted_at: int | None
    unalerted_failures: int
    one_at_a_time: bool
    is_being_left: bool  # a destination has moved to another queue, where it waits until no attempt is under way here


class QueueSummary(Struct, frozen=True):
    id: int
    owner_id: int
    url: str
    paused: bool
    stalled: bool
    failing_since: int | None
    pending: int
    failed: int
    first_delivery: str | None  # this and the rest are of the first pending delivery
    waiting_since: int | None
    held: bool | None
    next_attempt_at: int | None
    tries: int | None
    names: str = ""  # see `names_of`

    def state(self, now: int) -> QueueState:
        if self.paused:
            return "paused"
        if self.held:
            return "held"
        if self.next_attempt_at is not None and self.next_attempt_at > now:
            return "waiting"
        return "sending" if self.pending else "idle"


_IN_QUEUE = deliveries.c.queue_id == queues.c.id


def of_first(name: str) -> ColumnElement[Any]:
    return (
        select(deliveries.c[name])
        .where(_IN_QUEUE, IS_PENDING)
        .order_by(deliveries.c.position)
        .limit(1)
        .scalar_subquery()
    )


# The mark stays on an emptied queue, so that its next success is told as a recovery.
IS_STALLED = and_(queues.c.stalled, exists().where(_IN_QUEUE, IS_PENDING))
_SUMMARIES = select(
    *queues.c["id", "owner_id", "url", "paused"],
    IS_STALLED,
    queues.c.failing_since,
    *(select(func.count()).where(_IN_QUEUE, state).scalar_subquery() for state in (IS_PENDING, IS_FAILED)),
    *map(of_first, ("id", "created_at", "held", "next_attempt_at", "tries")),
)
IN_USE = exists().where(destinations.c.queue_id == queues.c.id, ~destinations.c.deleted)
_COLUMNS = (
    *queues.c[Queue.__struct_fields__[:-1]],
    exists().where(destinations.c.leaving_queue_id == queues.c.id).correlate(queues),
)
_THIS = by(queues, "id")
_ADD = Statement(inserting(queues, "owner_id", "url", "url_digest").returning(queues.c.id))
_GET_ALL = Statement(select(*_COLUMNS).where(among(queues.c.id, "ids")))
_GET = Statement(select(*_COLUMNS).where(*_THIS))
_BY_URL = Statement(select(queues.c.id).where(*by(queues, "owner_id", "url_digest")))
_IN_USE = Statement(select(queues.c.id).where(*_THIS, IN_USE))
_SUMMARY = Statement(_SUMMARIES.where(*_THIS))
_SETTINGS = Statement(
    select(destinations.c.queue_id, destinations.c.settings)
    .where(among(destinations.c.queue_id, "queue_ids"), ~destinations.c.deleted)
    .order_by(destinations.c.id)
)
_MOST_NAMES = 3
_NEEDING_ATTENTION = Statement(
    _SUMMARIES.where(
        IN_USE, or_(queues.c.paused, IS_STALLED, of_first("held"), exists().where(_IN_QUEUE, IS_FAILED))
    ).order_by(queues.c.id)
)
_SET_DUE = ForEach(updating(queues, "due_at").where(*_THIS), *queues.c["id", "due_at"])
_SET_DUE_IF_IDLE = Statement(
    updating(queues, "due_at")
    .where(among(queues.c.id, "ids"), queues.c.due_at.is_(None), ~queues.c.paused)
    .returning(*queues.c["owner_id", "id", "due_at"])
)
_RUN_BY_ANOTHER = exists().where(nodes.c.lease == queues.c.leased_to, nodes.c.lease != bindparam("lease"))
_DUE = Statement(
    select(*queues.c["owner_id", "id", "due_at"])
    .where(queues.c.due_at <= bindparam("until"), ~_RUN_BY_ANOTHER)
    .order_by(queues.c.due_at)
)
_SET_PAUSED = Statement(updating(queues, "paused").where(*_THIS))
_SET_ONE_AT_A_TIME = Statement(updating(queues, "one_at_a_time").where(*_THIS))
_SET_OUTAGE = Statement(updating(queues, "failing_since", "stalled").where(*_THIS))
_SET_FAILURES = Statement(updating(queues, "failures_alerted_at", "unalerted_failures").where(*_THIS))
_UNALERTED = Statement(
    select(*_COLUMNS).where(queues.c.unalerted_failures > 0, queues.c.failures_alerted_at <= bindparam("before"))
)
_RESET = Statement(update(queues).values(paused=False, failing_since=None, stalled=False).where(*_THIS, ~IN_USE))


def for_url(tx: Transaction, owner_id: int, url: str, *, shared: bool = True) -> Queue:
    """The owner's queue for a `queue_url`, made if need be. One that nothing used any more starts as new."""
    url_digest = digest(url) if shared else secrets.token_bytes(32)
    if queue_id := tx.value(_BY_URL, owner_id=owner_id, url_digest=url_digest):
        tx.run(_RESET, id=queue_id)
    else:
        queue_id = tx.value(_ADD, owner_id=owner_id, url=url, url_digest=url_digest)
    return tx.rows(Queue, _GET, id=queue_id)[0]


def is_in_use(tx: Transaction, queue_id: int) -> bool:
    return tx.value(_IN_USE, id=queue_id) is not None


def get(tx: Transaction, queue_id: int) -> Queue | None:
    return tx.row(Queue, _GET, id=queue_id)


def get_all(tx: Transaction, queue_ids: Collection[int]) -> dict[int, Queue]:
    return {each.id: each for each in tx.rows(Queue, _GET_ALL, ids=as_list(queue_ids))} if queue_ids else {}


def summary(tx: Transaction, queue_id: int) -> QueueSummary:
    return _named(tx, tx.rows(QueueSummary, _SUMMARY, id=queue_id))[0]


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[QueueSummary]:
    found = read_page(tx, QueueSummary, _SUMMARIES.where(queues.c.owner_id == owner_id, IN_USE), queues.c.id, paging)
    return Page(_named(tx, found.items), found.next)


def names_of(tx: Transaction, queue_ids: list[int]) -> dict[int, str]:
    """For each queue, the names of the first few destinations that use it. Empty if none does."""
    names: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for queue_id, settings in tx.tuples(_SETTINGS, queue_ids=as_list(queue_ids)):
        if len(names[queue_id]) < _MOST_NAMES:
            names[queue_id][decode_settings(settings).name or ""] = None
    return {each: ", ".join(names[each]) for each in queue_ids}


def _named(tx: Transaction, summaries: list[QueueSummary]) -> list[QueueSummary]:
    names = names_of(tx, [each.id for each in summaries])
    return [replace(each, names=names[each.id]) for each in summaries]


def needing_attention(tx: Transaction) -> list[QueueSummary]:
    """Every owner's queues that are paused, held or stalled, or have failed deliveries."""
    return tx.rows(QueueSummary, _NEEDING_ATTENTION)


def set_due(tx: Transaction, owner_id: int, queue_id: int, moment: int | None) -> None:
    """Have a runner look at a queue then. Anything that changes what the queue should do calls this with now."""
    set_all_due(tx, [(owner_id, queue_id, moment)])


def set_all_due(tx: Transaction, changes: list[tuple[int, int, int | None]]) -> None:
    """`set_due` for several queues, each with its owner first."""
    _SET_DUE.run(tx, [each[1:] for each in changes])
    tx.effects.due_queues += [(owner_id, queue_id, at) for owner_id, queue_id, at in changes if at is not None]


def set_due_if_idle(tx: Transaction, queue_ids: Collection[int], now: int) -> None:
    """Mark queues as due after deliveries were added, unless they are paused or a runner will look at them anyway."""
    tx.effects.due_queues += tx.tuples(_SET_DUE_IF_IDLE, ids=as_list(queue_ids), due_at=now)


def wake(tx: Transaction, owner_id: int, queue_id: int, now: int) -> None:
    """Tell a queue's runner that a delivery was added, in case it has room for another attempt."""
    tx.effects.due_queues.append((owner_id, queue_id, now))


def due(tx: Transaction, until: int, lease: str) -> list[tuple[int, int, int]]:
    """The queues that are due by then, except those that another node is running."""
    return tx.tuples(_DUE, until=until, lease=lease)


def set_paused(tx: Transaction, queue_id: int, paused: bool) -> None:
    tx.run(_SET_PAUSED, id=queue_id, paused=paused)


def set_one_at_a_time(tx: Transaction, queue_id: int, one_at_a_time: bool) -> None:
    tx.run(_SET_ONE_AT_A_TIME, id=queue_id, one_at_a_time=one_at_a_time)


def set_outage(tx: Transaction, queue_id: int, since: int | None, *, stalled: bool) -> None:
    tx.run(_SET_OUTAGE, id=queue_id, failing_since=since, stalled=stalled)


def set_failures(tx: Transaction, queue_id: int, alerted_at: int | None, unalerted: int) -> None:
    tx.run(_SET_FAILURES, id=queue_id, failures_alerted_at=alerted_at, unalerted_failures=unalerted)


def with_unalerted_failures(tx: Transaction, alerted_before: int) -> list[Queue]:
    return tx.rows(Queue, _UNALERTED, before=alerted_before)
