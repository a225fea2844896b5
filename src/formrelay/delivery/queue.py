"""What a runner does to its queue: take the next delivery, and record how an attempt ended."""

import math

from msgspec import Struct

from formrelay.alerts import rules
from formrelay.base.clock import SECOND
from formrelay.destinations.retries import Outcome, Verdict, judge, succeeded
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, deliveries, destinations, queues, submissions
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue


class Turn(Struct, frozen=True):
    """A queue's first delivery, with its destination as it is now."""

    delivery: Delivery
    destination: Destination

    @property
    def due_at(self) -> int:
        return max(self.delivery.next_attempt_at or 0, self.destination.rate_limited_until)


class Result(Struct, frozen=True):
    turn: Turn
    outcome: Outcome
    started_at: int
    finished_at: int
    unbuildable: bool = False  # no request could be made of it, and none ever will


def _first_turn(tx: Transaction, queue: Queue) -> Turn | None:
    """None if nothing can be sent until somebody acts."""
    delivery = None if queue.paused else deliveries.first_pending(tx, queue.id)
    if delivery is None or delivery.held:
        return None
    destination = destinations.get(tx, delivery.destination_id)
    assert destination  # deleting one discards its deliveries
    return Turn(delivery, destination) if destination.leaving_queue_id is None else None


def peek(tx: Transaction, queue_id: int, now: int) -> Turn | None:
    """The turn that `advance` would give, if it would have nothing to write."""
    queue = queues.get(tx, queue_id)
    if queue is None or queue.due_at is None or destinations.queues_waiting_for(tx, queue_id):
        return None
    turn = _first_turn(tx, queue)
    return turn if turn and turn.due_at <= now else None


def advance(tx: Transaction, queue_id: int, now: int, *, go_on: bool) -> Turn | None:
    """The delivery to attempt now, or None after noting when the queue is next due. No attempt is under way."""
    queue = queues.get(tx, queue_id)
    if queue is None:
        return None
    if waiting := destinations.queues_waiting_for(tx, queue_id):
        destinations.finish_leaving(tx, queue_id)
        for other in waiting:
            queues.set_due(tx, queue.owner_id, other, now)
    turn = _first_turn(tx, queue)
    if turn and turn.due_at <= now and go_on:
        if queue.due_at is None or queue.due_at > now:  # so that it is found again after a crash
            queues.set_due(tx, queue.owner_id, queue_id, now)
        return turn
    if turn or queue.due_at is not None:
        queues.set_due(tx, queue.owner_id, queue_id, max(turn.due_at, now) if turn else None)
    if turn is None and queue.failing_since is not None and not queue.stalled:
        queues.set_outage(tx, queue_id, None, stalled=False)
    return None


def record(tx: Transaction, result: Result) -> Verdict | None:
    """None if the delivery was moved, discarded or erased meanwhile, so that the attempt decides nothing."""
    attempted, destination, outcome = result.turn.delivery, result.turn.destination, result.outcome
    delivery = deliveries.get(tx, attempted.number)
    if delivery is None:
        return None
    decides = delivery.state == "pending" and delivery.queue_id == attempted.queue_id
    ended = delivery.state != "pending" or (
        delivery.event == "deleted" and succeeded(destination.settings.kind, outcome)
    )
    response = outcome.response
    if ended and _is_erased(tx, delivery):
        # A receiver may quote the copy that it drops. That is kept only while it may explain a failure.
        response = None
        attempts.erase_replies_to(tx, delivery.number)
    attempts.add(
        tx, delivery.number, Attempt(result.started_at, result.finished_at, outcome.status, outcome.error, response)
    )
    if destination.settings.rate:
        _rest(tx, destination.id, result.started_at)
    return _decide(tx, delivery, result) if decides else None


def _rest(tx: Transaction, destination_id: int, since: int) -> None:
    """By its rate as it is now, which may have been changed during the attempt."""
    destination = destinations.get(tx, destination_id)
    if destination and (rate := destination.settings.rate):
        destinations.limit_rate(tx, destination_id, since + math.ceil(SECOND / rate))


def _is_erased(tx: Transaction, delivery: Delivery) -> bool:
    submission = submissions.get(tx, delivery.respondent_id)
    return submission is None or submission.deleted


def _decide(tx: Transaction, delivery: Delivery, result: Result) -> Verdict:
    settings, now = result.turn.destination.settings, result.finished_at
    tries, server_errors = delivery.tries + 1, delivery.server_errors + result.outcome.is_server_error
    verdict = judge(
        settings.kind, result.outcome, attempts=tries, server_errors=server_errors, custom=settings.retry, now=now
    )
    if result.unbuildable:
        verdict = Verdict("fail")
    queue = queues.get(tx, delivery.queue_id)
    assert queue  # it goes only with its owner, and so do its deliveries
    match verdict.action:
        case "deliver":
            deliveries.end(tx, delivery.number, "delivered", now)
            rules.note_success(tx, queue, now)
        case "retry":
            deliveries.schedule(tx, delivery.number, tries, server_errors, now + verdict.wait)
            if settings.kind == "sender":
                rules.note_retry(tx, queue, delivery, result.started_at, now)
        case "hold":
            deliveries.schedule(tx, delivery.number, tries, server_errors, held=True)
            rules.note_hold(tx, queue, delivery, result.turn.destination, tries, now)
        case "fail":
            deliveries.end(tx, delivery.number, "failed", now)
            rules.note_failure(tx, queue, now)
    return verdict
