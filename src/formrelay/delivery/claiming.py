"""`claim`: chooses a queue's next deliveries, and notes what their receivers may then get.

Only the runner that holds a queue's lease claims from it, so what is under way need be known only to that runner.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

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


class Ask(Struct, frozen=True):
    """What one runner wants to claim."""

    queue_id: int
    room: int  # the most batches
    under_way: Sequence[Batch] = ()


def claim(tx: Transaction, asks: Sequence[Ask], now: int, fresh_since: int = 0) -> dict[int, Claim]:
    """By queue, the batches to attempt now. Of a queue with nothing to do or under way, it records when it is due.

    A delivery that was queued before `fresh_since` may have been attempted by a process that crashed.
    """
    chosen = _choose_all(tx, asks, now)
    # Tidying one queue can change others, so it comes after their claims, and reads everything again.
    untidy = [chosen.pop(each.ask.queue_id).ask for each in [*chosen.values()] if _needs_tidying(each, now)]
    _record(tx, chosen.values(), now, fresh_since)
    for ask in untidy:
        if tidied := _tidy_and_choose(tx, ask, now):
            _record(tx, [tidied], now, fresh_since)
            chosen[ask.queue_id] = tidied
    return {ask.queue_id: chosen[ask.queue_id].claim if ask.queue_id in chosen else Claim() for ask in asks}


class _Chosen(Struct):
    ask: Ask
    queue: Queue
    claim: Claim


def _choose_all(tx: Transaction, asks: Sequence[Ask], now: int) -> dict[int, _Chosen]:
    """It only reads. A queue that has been removed is left out."""
    sizes = {ask.queue_id: _front_size(ask.under_way) for ask in asks}
    stored, fronts = queues.get_all(tx, sizes), deliveries.fronts(tx, sizes)
    known = destinations.get_all(tx, {each.destination_id for front in fronts.values() for each in front})
    chosen = {}
    for ask in asks:
        if queue := stored.get(ask.queue_id):
            front = [] if queue.paused else fronts[queue.id]
            pending = chain(front, _following(tx, front[-1])) if len(front) == sizes[queue.id] else front
            chosen[queue.id] = _Chosen(ask, queue, _choose(tx, queue, pending, known, ask, now))
    return chosen


def _front_size(under_way: Sequence[Batch]) -> int:
    """How many pending deliveries a claim is likely to need: those under way, and as many again."""
    return 1 + 2 * sum([len(batch.deliveries) for batch in under_way]) if under_way else 1


def _needs_tidying(chosen: _Chosen, now: int) -> bool:
    if chosen.queue.is_being_left or _is_waiting(chosen.claim, now):
        return True
    return any(map(_to_review, chosen.claim.batches))


def _is_waiting(found: Claim, now: int) -> bool:
    return not found.batches and (found.due_at or 0) > now


def _tidy_and_choose(tx: Transaction, ask: Ask, now: int) -> _Chosen | None:
    """Choose for a queue that a destination has left, that waits, or whose settings have changed."""
    chosen = _choose_all(tx, [ask], now)[ask.queue_id]
    if chosen.queue.is_being_left:
        if ask.under_way:  # a destination that has left starts in its new queue once these have ended
            return None
        for other in destinations.finish_leaving(tx, ask.queue_id):
            queues.set_due(tx, chosen.queue.owner_id, other, now)
        chosen = _choose_all(tx, [ask], now)[ask.queue_id]
    if _is_waiting(chosen.claim, now) and _follow_clock(tx, ask.queue_id, now):
        chosen = _choose_all(tx, [ask], now)[ask.queue_id]
    reviewed = [
        backfill.review_backlog(tx, batch.destination, each.respondent_id, now)
        for batch in chosen.claim.batches
        for each in _to_review(batch)
    ]
    if any(reviewed):
        chosen.claim = Claim(due_at=now, parallel=chosen.claim.parallel)
    return chosen


def _record(tx: Transaction, chosen: Collection[_Chosen], now: int, fresh_since: int) -> None:
    due: list[tuple[int, int, int | None]] = []
    for each in chosen:
        queue, found = each.queue, each.claim
        if found.batches or each.ask.under_way:
            if queue.due_at is None or queue.due_at > now:  # so that the queue is found again after a crash
                due.append((queue.owner_id, queue.id, now))
            continue
        if found.due_at is not None or queue.due_at is not None:
            due.append((queue.owner_id, queue.id, found.due_at))
        if found.due_at is None and queue.failing_since is not None and not queue.stalled:
            queues.set_outage(tx, queue.id, None, stalled=False)
    queues.set_all_due(tx, due)
    _note_claims(tx, [batch for each in chosen for batch in each.claim.batches], now, fresh_since)


def _choose(
    tx: Transaction, queue: Queue, pending: Iterable[Delivery], known: dict[int, Destination], ask: Ask, now: int
) -> Claim:
    """Oldest first, passing over each delivery whose submission has an earlier one that is unfinished."""
    found, room, under_way = Claim(), ask.room, ask.under_way
    busy = {delivery.respondent_id for batch in under_way for delivery in batch.deliveries} if under_way else set()
    free_at: dict[int, int] = {}  # by destination, when its rate allows the next attempt
    for delivery in pending:
        if delivery.destination_id not in known:  # it is there, since removing a destination discards its deliveries
            known |= destinations.get_all(tx, [delivery.destination_id])
        destination = known[delivery.destination_id]
        if destination.id not in free_at:
            if not free_at and destination.settings.parallel > 1 and not queue.one_at_a_time:
                found.parallel = destinations.least_parallel(tx, queue.id)
            free_at[destination.id] = destination.rate_limited_until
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


def _following(tx: Transaction, last: Delivery) -> Iterator[Delivery]:
    """The pending deliveries behind one, read in growing pages, since most claims need none or few."""
    for size in (8, 64, *[_PAGE] * (_FURTHEST // _PAGE)):
        page = deliveries.next_pending(tx, last.queue_id, size, last.position)
        yield from page
        if len(page) < size:
            return
        last = page[-1]


def _to_review(batch: Batch) -> list[Delivery]:
    """The deliveries that were queued before their destination's settings were changed."""
    return [each for each in batch.deliveries if each.number <= batch.destination.review_up_to]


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


def _note_claims(tx: Transaction, batches: list[Batch], now: int, fresh_since: int) -> None:
    claimed = [(batch.destination, each) for batch in batches for each in batch.deliveries]
    known = copies.get_all(tx, [(to.id, each.respondent_id) for to, each in claimed])
    noted = {
        (to.id, each.respondent_id): known[to.id, each.respondent_id].after_claim(
            sent_by(each), to.generation, repeated=each.created_at < fresh_since
        )
        for to, each in claimed
    }
    copies.put_all(tx, noted, known)
    for batch in batches:
        if rate := batch.destination.settings.rate:
            destinations.limit_rate(tx, batch.destination.id, now + interval(rate))


def interval(rate: float) -> int:
    """The least time between two attempts."""
    return math.ceil(SECOND / rate)
