"""The two operations on a queue, both on sets: `claim` the next deliveries, and `settle` the results of their attempts.

Only the runner that holds a queue's lease calls them. Both keep the record of each receiver's copy: a claim notes what
it may get, and settling notes what it has confirmed.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from formrelay.alerts import rules
from formrelay.base.clock import SECOND
from formrelay.delivery import backfill
from formrelay.delivery.enqueue import sent_by
from formrelay.destinations.retries import Decision, Result
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, copies, deliveries, destinations, queues, submissions
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue


class Claimed(Struct, frozen=True):
    """A delivery that is next to be sent, with its destination as it is now."""

    delivery: Delivery
    destination: Destination

    @property
    def due_at(self) -> int:
        return max(self.delivery.next_attempt_at or 0, self.destination.rate_limited_until)


class Attempted(Struct, frozen=True):
    """A claimed delivery whose attempt has ended."""

    claimed: Claimed
    result: Result
    started_at: int
    finished_at: int


def claim(tx: Transaction, queue_id: int, now: int, limit: int, fresh_since: int = 0) -> list[Claimed]:
    """Up to `limit` deliveries of one destination to attempt now, in order. No attempt may be under way.

    If there are none, this records when the queue is next due. A delivery that was queued before `fresh_since` may have
    been attempted by a process that crashed.
    """
    queue = queues.get(tx, queue_id)
    if queue is None:
        return []
    if waiting := destinations.queues_waiting_for(tx, queue_id):
        destinations.finish_leaving(tx, queue_id)
        for other in waiting:
            queues.set_due(tx, queue.owner_id, other, now)
    upcoming = _upcoming(tx, queue, max(limit, 1))
    if [each for each in upcoming if _needs_review(each) and _review(tx, each, now)]:
        return []  # the review has marked the queue as due again
    if upcoming and upcoming[0].due_at > now and _follow_clock(tx, upcoming[0], now):
        upcoming = _upcoming(tx, queue, max(limit, 1))
    if upcoming and upcoming[0].due_at <= now and limit:
        if queue.due_at is None or queue.due_at > now:  # so that the queue is found again after a crash
            queues.set_due(tx, queue.owner_id, queue_id, now)
        for each in upcoming:
            _note_claim(tx, each, fresh_since)
        return upcoming
    if upcoming or queue.due_at is not None:
        queues.set_due(tx, queue.owner_id, queue_id, max(upcoming[0].due_at, now) if upcoming else None)
    if not upcoming and queue.failing_since is not None and not queue.stalled:
        queues.set_outage(tx, queue_id, None, stalled=False)
    return []


def claimed_when_queued(tx: Transaction, queue_id: int, now: int, fresh_since: int) -> list[Claimed]:
    """The delivery that `enqueue` claimed because its queue was idle, if it can be attempted with nothing to write."""
    queue = queues.get(tx, queue_id)
    if queue is None or queue.due_at is None or destinations.queues_waiting_for(tx, queue_id):
        return []
    for first in _upcoming(tx, queue, 1):
        delivery = first.delivery
        if first.due_at <= now and delivery.created_at >= fresh_since and not _needs_review(first):
            copy = copies.get(tx, delivery.destination_id, delivery.respondent_id)
            if copy and (copy.claimed_revision, copy.generation) == (delivery.revision, first.destination.generation):
                return [first]
    return []


def _needs_review(claimed: Claimed) -> bool:
    return claimed.delivery.number <= claimed.destination.review_up_to


def _review(tx: Transaction, claimed: Claimed, now: int) -> bool:
    destination = claimed.destination
    if changed := backfill.review_backlog(tx, destination, claimed.delivery.respondent_id, now):
        queues.set_due(tx, destination.owner_id, destination.queue_id, now)
    return changed


def _follow_clock(tx: Transaction, first: Claimed, now: int) -> bool:
    """If the clock was set back, shorten the waits that began before that to what they were meant to be."""
    delivery, destination, moved = first.delivery, first.destination, False
    if (rate := destination.settings.rate) and destination.rate_limited_until > now + _interval(rate):
        destinations.limit_rate(tx, destination.id, now)
        moved = True
    if planned := delivery.next_attempt_at:
        failed_at = attempts.of_delivery(tx, delivery.number)[-1].finished_at
        if now < failed_at < planned:
            at = now + planned - failed_at
            deliveries.schedule(tx, delivery.number, delivery.tries, delivery.server_errors, at)
            moved = True
    return moved


def _note_claim(tx: Transaction, claimed: Claimed, fresh_since: int) -> None:
    delivery = claimed.delivery
    copy = copies.get(tx, delivery.destination_id, delivery.respondent_id)
    assert copy  # every delivery has one
    repeated = delivery.created_at < fresh_since
    noted = copy.after_claim(sent_by(delivery), claimed.destination.generation, repeated=repeated)
    copies.put(tx, delivery.destination_id, delivery.respondent_id, noted, copy)


def _upcoming(tx: Transaction, queue: Queue, limit: int) -> list[Claimed]:
    """The first delivery and those that may go with it. Empty if nothing can be sent until somebody acts."""
    pending = [] if queue.paused else deliveries.next_pending(tx, queue.id, limit)
    if not pending or pending[0].held:
        return []
    first, *rest = pending
    destination = destinations.get(tx, first.destination_id)
    assert destination  # removing a destination discards its deliveries
    if destination.leaving_queue_id is not None:
        return []
    upcoming = [Claimed(first, destination)]
    for delivery in () if destination.settings.rate else rest:
        if delivery.destination_id != destination.id or delivery.held or delivery.next_attempt_at:
            break
        upcoming.append(Claimed(delivery, destination))
    return upcoming


def settle(tx: Transaction, ended: Sequence[Attempted]) -> list[Decision | None]:
    """Record attempts, and decide what becomes of their deliveries.

    The decision is None for a delivery that was discarded during its attempt, or whose URL or payload was changed.
    """
    return [_settle_one(tx, attempted) for attempted in ended]


def is_settled(tx: Transaction, attempted: Attempted) -> bool:
    last = attempts.of_delivery(tx, attempted.claimed.delivery.number)[-1:]
    return [(each.started_at, each.finished_at) for each in last] == [(attempted.started_at, attempted.finished_at)]


def _settle_one(tx: Transaction, attempted: Attempted) -> Decision | None:
    claimed, result = attempted.claimed, attempted.result
    delivery = deliveries.get(tx, claimed.delivery.number)
    if delivery is None:
        return None
    destination = destinations.get(tx, delivery.destination_id)  # as it is now
    is_current = destination is not None and destination.generation == claimed.destination.generation
    decides = delivery.state == "pending" and is_current
    ended = delivery.state != "pending" or (delivery.event == "deleted" and result.verdict == "delivered")
    response = result.response
    if ended and _is_erased(tx, delivery):
        # A receiver may quote the copy that it drops. That reply is kept only while it may explain a failure.
        response = None
        attempts.erase_replies_to(tx, delivery.number)
    attempt = Attempt(attempted.started_at, attempted.finished_at, result.status, result.error, response)
    attempts.add(tx, delivery.number, attempt)
    if copy := copies.get(tx, delivery.destination_id, delivery.respondent_id):
        noted = copy.after_attempt(delivery.number, sent_by(delivery), result, is_current=is_current)
        copies.put(tx, delivery.destination_id, delivery.respondent_id, noted, copy)
    if destination and (rate := destination.settings.rate):
        destinations.limit_rate(tx, destination.id, attempted.started_at + _interval(rate))
    if delivery.state == "discarded" and result.verdict == "delivered":  # the discard came too late
        deliveries.end(tx, delivery.number, "delivered", attempted.finished_at)
    if destination and delivery.state == "discarded":
        backfill.update_copy(tx, destination, delivery.respondent_id, attempted.finished_at, dry_run=True)
    return _decide(tx, delivery, attempted) if decides else None


def _interval(rate: float) -> int:
    return math.ceil(SECOND / rate)


def _is_erased(tx: Transaction, delivery: Delivery) -> bool:
    submission = submissions.get(tx, delivery.respondent_id)
    return submission is None or submission.deleted


def _decide(tx: Transaction, delivery: Delivery, attempted: Attempted) -> Decision:
    destination, now = attempted.claimed.destination, attempted.finished_at
    tries, server_errors = delivery.tries + 1, delivery.server_errors + attempted.result.server_error
    schedule = destination.type.schedule
    decision = schedule.decide(attempted.result, tries, server_errors, destination.settings.retry)
    queue = queues.get(tx, delivery.queue_id)
    assert queue  # a queue is removed only with its owner, and so are its deliveries
    match decision.action:
        case "deliver":
            deliveries.end(tx, delivery.number, "delivered", now)
            rules.note_success(tx, queue, now)
        case "retry":
            deliveries.schedule(tx, delivery.number, tries, server_errors, now + decision.wait)
            if schedule.then != "hold":  # a schedule that ends in a hold has the `held` alert instead
                rules.note_retry(tx, queue, delivery, attempted.started_at, now)
        case "hold":
            deliveries.schedule(tx, delivery.number, tries, server_errors, held=True)
            rules.note_hold(tx, queue, delivery, destination, tries, now)
        case "fail":
            deliveries.end(tx, delivery.number, "failed", now)
            rules.note_failure(tx, queue, now)
    return decision
