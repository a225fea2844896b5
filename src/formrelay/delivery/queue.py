"""The two operations on a queue, both on sets: `claim` the next deliveries, and `settle` the results of their attempts.

Only the runner that holds a queue's lease calls them, so a claim needs no mark on the deliveries themselves.
"""

import math
from collections.abc import Sequence

from msgspec import Struct

from formrelay.alerts import rules
from formrelay.base.clock import SECOND
from formrelay.destinations.retries import Decision, Result
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, deliveries, destinations, queues, submissions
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


def claim(tx: Transaction, queue_id: int, now: int, limit: int) -> list[Claimed]:
    """Up to `limit` deliveries of one destination to attempt now, in order. No attempt may be under way.

    If there are none, this records when the queue is next due.
    """
    queue = queues.get(tx, queue_id)
    if queue is None:
        return []
    if waiting := destinations.queues_waiting_for(tx, queue_id):
        destinations.finish_leaving(tx, queue_id)
        for other in waiting:
            queues.set_due(tx, queue.owner_id, other, now)
    upcoming = _upcoming(tx, queue, max(limit, 1))
    if upcoming and upcoming[0].due_at <= now and limit:
        if queue.due_at is None or queue.due_at > now:  # so that the queue is found again after a crash
            queues.set_due(tx, queue.owner_id, queue_id, now)
        return upcoming
    if upcoming or queue.due_at is not None:
        queues.set_due(tx, queue.owner_id, queue_id, max(upcoming[0].due_at, now) if upcoming else None)
    if not upcoming and queue.failing_since is not None and not queue.stalled:
        queues.set_outage(tx, queue_id, None, stalled=False)
    return []


def claim_without_writing(tx: Transaction, queue_id: int, now: int, limit: int) -> list[Claimed]:
    """What `claim` would return, if it would have nothing to write. Otherwise nothing."""
    queue = queues.get(tx, queue_id)
    if queue is None or queue.due_at is None or destinations.queues_waiting_for(tx, queue_id):
        return []
    upcoming = _upcoming(tx, queue, limit)
    return upcoming if upcoming and upcoming[0].due_at <= now else []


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

    The decision is None for a delivery that was moved, discarded or erased during its attempt.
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
    decides = delivery.state == "pending" and delivery.queue_id == claimed.delivery.queue_id
    ended = delivery.state != "pending" or (delivery.event == "deleted" and result.verdict == "delivered")
    response = result.response
    if ended and _is_erased(tx, delivery):
        # A receiver may quote the copy that it drops. That reply is kept only while it may explain a failure.
        response = None
        attempts.erase_replies_to(tx, delivery.number)
    attempt = Attempt(attempted.started_at, attempted.finished_at, result.status, result.error, response)
    attempts.add(tx, delivery.number, attempt)
    if claimed.destination.settings.rate:
        _apply_rate(tx, claimed.destination.id, attempted.started_at)
    return _decide(tx, delivery, attempted) if decides else None


def _apply_rate(tx: Transaction, destination_id: int, since: int) -> None:
    """Delay a destination's next attempt. Its rate is read again, since it may have changed during the attempt."""
    destination = destinations.get(tx, destination_id)
    if destination and (rate := destination.settings.rate):
        destinations.limit_rate(tx, destination_id, since + math.ceil(SECOND / rate))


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
