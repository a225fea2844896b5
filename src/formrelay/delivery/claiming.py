"""`claim`: chooses a queue's next deliveries, and notes what their receivers may then get.

Only the runner that holds a queue's lease claims from it, so what is under way need be known only to that runner.
"""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct

from formrelay.base.clock import SECOND
from formrelay.delivery import backfill
from formrelay.delivery.enqueue import sent_by
from formrelay.destinations.retries import LONGEST_LATER
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, copies, deliveries, destinations, queues
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue

_PAGE = 500
_FURTHEST = 5000  # how far to look for deliveries that may pass those of a busy submission


class Batch(Struct, frozen=True):
    """Deliveries that are sent in one attempt: of one destination, as it is now, and of different submissions."""

    destination: Destination
    deliveries: list[Delivery]
    alone: bool = False  # claimed while its queue went one at a time


class Claim(Struct):
    batches: list[Batch] = []
    due_at: int | None = None  # when the next delivery that was not claimed may start, if it only waits for the time
    parallel: int = 1  # how many attempts the queue may have under way


def claim(
    tx: Transaction, queue_id: int, now: int, room: int, under_way: Sequence[Batch] = (), fresh_since: int = 0
) -> Claim:
    """The batches to attempt now, at most `room`. With nothing to do or under way, it records when the queue is due.

    A delivery that was queued before `fresh_since` may have been attempted by a process that crashed.
    """
    queue = queues.get(tx, queue_id)
    if queue is None:
        return Claim()
    if waiting := destinations.queues_waiting_for(tx, queue_id):
        if under_way:  # a destination that has left starts in its new queue once these have ended
            return Claim()
        destinations.finish_leaving(tx, queue_id)
        for other in waiting:
            queues.set_due(tx, queue.owner_id, other, now)
    found = _choose(tx, queue, now, room, under_way)
    if not found.batches and (found.due_at or 0) > now and _follow_clock(tx, queue_id, now):
        found = _choose(tx, queue, now, room, under_way)
    if sum(_review(tx, batch, now) for batch in found.batches):
        found = Claim(due_at=now, parallel=found.parallel)
    for batch in found.batches:
        _note_claim(tx, batch, now, fresh_since)
    if found.batches or under_way:
        if queue.due_at is None or queue.due_at > now:  # so that the queue is found again after a crash
            queues.set_due(tx, queue.owner_id, queue_id, now)
        return found
    if found.due_at is not None or queue.due_at is not None:
        queues.set_due(tx, queue.owner_id, queue_id, found.due_at)
    if found.due_at is None and queue.failing_since is not None and not queue.stalled:
        queues.set_outage(tx, queue_id, None, stalled=False)
    return found


def claimed_when_queued(tx: Transaction, queue_id: int, now: int, fresh_since: int) -> Claim:
    """The delivery that `enqueue` claimed because its queue was idle, if it can be attempted with nothing to write."""
    queue = queues.get(tx, queue_id)
    if queue is None or queue.due_at is None or destinations.queues_waiting_for(tx, queue_id):
        return Claim()
    found = _choose(tx, queue, now, 2, ())
    match found.batches:
        case [Batch(destination, [delivery])] if (
            delivery.created_at >= fresh_since
            and delivery.number > destination.review_up_to
            and not (destination.settings.rate and found.parallel > 1)
        ):
            copy = copies.get(tx, destination.id, delivery.respondent_id)
            if copy and (copy.claimed_revision, copy.generation) == (delivery.revision, destination.generation):
                return found
    return Claim()


def _choose(tx: Transaction, queue: Queue, now: int, room: int, under_way: Sequence[Batch]) -> Claim:
    """Oldest first, passing over each delivery whose submission has an earlier one that is unfinished."""
    found = Claim()
    started = {delivery.number for batch in under_way for delivery in batch.deliveries}
    busy = {delivery.respondent_id for batch in under_way for delivery in batch.deliveries}
    known: dict[int, Destination] = {}
    free_at: dict[int, int] = {}  # by destination, when its rate allows the next attempt
    for delivery in () if queue.paused else _pending(tx, queue.id, len(started) + 1):
        if (destination := known.get(delivery.destination_id)) is None:
            destination = destinations.get(tx, delivery.destination_id)
            assert destination  # removing a destination discards its deliveries
            if not known and destination.settings.parallel > 1 and not queue.one_at_a_time:
                found.parallel = min(each.settings.parallel for each in destinations.of_queue(tx, queue.id))
            known[destination.id], free_at[destination.id] = destination, destination.rate_limited_until
        if delivery.respondent_id in busy and found.parallel > 1:
            continue
        if delivery.respondent_id in busy or delivery.held or destination.leaving_queue_id is not None:
            break
        batch_size = 1 if queue.one_at_a_time or destination.settings.rate else destination.type.batch_size
        last = found.batches[-1] if found.batches else None
        joins = last and last.destination is destination and len(last.deliveries) < batch_size
        if not joins and len(under_way) + len(found.batches) >= found.parallel:
            break
        due_at = max(delivery.next_attempt_at or 0, free_at[destination.id], now)
        if due_at > now or (not joins and len(found.batches) >= room):
            found.due_at = due_at
            break
        if last and joins:
            last.deliveries.append(delivery)
        else:
            found.batches.append(Batch(destination, [delivery], bool(queue.one_at_a_time)))
        if batch_size == 1 and len(under_way) + len(found.batches) >= found.parallel:
            break
        busy.add(delivery.respondent_id)
        if rate := destination.settings.rate:
            free_at[destination.id] = now + interval(rate)
    return found


def _pending(tx: Transaction, queue_id: int, first: int) -> Iterator[Delivery]:
    """A queue's pending deliveries in order, read in growing pages, since most claims need only the `first` few."""
    after = None
    for size in (first, 8, 64, *[_PAGE] * (_FURTHEST // _PAGE)):
        page = deliveries.next_pending(tx, queue_id, size, after)
        yield from page
        if len(page) < size:
            return
        after = page[-1].position


def _review(tx: Transaction, batch: Batch, now: int) -> int:
    """How many of a batch's deliveries had to change, because their destination's settings have changed."""
    destination = batch.destination
    earlier = (each for each in batch.deliveries if each.number <= destination.review_up_to)
    return sum(backfill.review_backlog(tx, destination, each.respondent_id, now) for each in earlier)


def _follow_clock(tx: Transaction, queue_id: int, now: int) -> bool:
    """If the clock was set back, shorten the waits that began before that to what they were meant to be."""
    delivery, moved = deliveries.first_pending(tx, queue_id), False
    destination = delivery and destinations.get(tx, delivery.destination_id)
    assert delivery and destination  # something is waiting
    if (rate := destination.settings.rate) and destination.rate_limited_until > now + interval(rate):
        destinations.limit_rate(tx, destination.id, now)
        moved = True
    planned = delivery.next_attempt_at
    if planned and not delivery.tries:  # its type said `later`, which leaves no attempt to measure from
        if planned > now + LONGEST_LATER:
            deliveries.schedule(tx, delivery.number)
            moved = True
    elif planned:
        for last in attempts.of_delivery(tx, delivery.number)[-1:]:
            if now < last.finished_at < planned:
                at = now + planned - last.finished_at
                deliveries.schedule(tx, delivery.number, delivery.tries, delivery.server_errors, at)
                moved = True
    return moved


def _note_claim(tx: Transaction, batch: Batch, now: int, fresh_since: int) -> None:
    destination = batch.destination
    known = copies.get_all(tx, destination.id, [each.respondent_id for each in batch.deliveries])
    noted = {
        each.respondent_id: known[each.respondent_id].after_claim(
            sent_by(each), destination.generation, repeated=each.created_at < fresh_since
        )
        for each in batch.deliveries
    }
    copies.put_all(tx, destination.id, noted, known)
    if rate := destination.settings.rate:
        destinations.limit_rate(tx, destination.id, now + interval(rate))


def interval(rate: float) -> int:
    """The least time between two attempts."""
    return math.ceil(SECOND / rate)
