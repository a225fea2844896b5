"""`settle`: records how attempts ended, what their receivers have confirmed, and what becomes of their deliveries."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from formrelay.alerts import rules
from formrelay.delivery import backfill
from formrelay.delivery.claiming import Batch, interval
from formrelay.delivery.enqueue import sent_by
from formrelay.destinations.retries import Decision, Result
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, copies, deliveries, destinations, queues, submissions
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.queues import Queue


class Attempted(Struct, frozen=True):
    """A batch whose attempt has ended, with a result for each delivery."""

    batch: Batch
    results: list[Result]
    started_at: int
    finished_at: int


def settle(tx: Transaction, ended: Sequence[Attempted]) -> list[list[Decision | None]]:
    """Record attempts, and decide what becomes of each of their deliveries.

    The decision is None for a delivery that was discarded during its attempt, or whose URL or payload was changed.
    """
    return [_settle_batch(tx, attempted) for attempted in ended]


def is_settled(tx: Transaction, attempted: Attempted) -> bool:
    last = attempts.of_delivery(tx, attempted.batch.deliveries[0].number)[-1:]
    return [(each.started_at, each.finished_at) for each in last] == [(attempted.started_at, attempted.finished_at)]


def _settle_batch(tx: Transaction, attempted: Attempted) -> list[Decision | None]:
    claimed, now = attempted.batch.destination, attempted.finished_at
    stored = deliveries.get_all(tx, [each.number for each in attempted.batch.deliveries])
    ended = [
        (stored[each.number], result)
        for each, result in zip(attempted.batch.deliveries, attempted.results, strict=True)
        if each.number in stored
    ]
    destination = destinations.get(tx, claimed.id)  # as it is now
    is_current = destination is not None and destination.generation == claimed.generation
    _record_attempts(tx, attempted, ended)
    known = copies.get_all(tx, claimed.id, [each.respondent_id for each, _ in ended])
    noted = {
        each.respondent_id: known[each.respondent_id].after_attempt(
            each.number, sent_by(each), result, is_current=is_current
        )
        for each, result in ended
    }
    copies.put_all(tx, claimed.id, noted, known)
    for delivery, result in ended:
        if delivery.state == "discarded":
            if result.verdict == "delivered":  # the discard came too late
                deliveries.end(tx, delivery.number, "delivered", now)
            if destination:
                backfill.update_copy(tx, destination, delivery.respondent_id, now, dry_run=True)
    decisions: dict[int, Decision] = {}
    if destination and (rate := destination.settings.rate):
        until = attempted.started_at + interval(rate)
        destinations.limit_rate(tx, destination.id, max(until, destination.rate_limited_until))
    if destination and is_current:
        pending = [each for each in ended if each[0].state == "pending"]
        if destination.queue_id == claimed.queue_id:
            decisions = _decide(tx, attempted, pending)
        elif sent := [each.number for each, result in pending if result.verdict == "delivered"]:
            # A notification that arrived is not repeated at its new address. That says nothing of the new queue.
            deliveries.end_all(tx, sent, "delivered", now)
            decisions = dict.fromkeys(sent, Decision("deliver"))
    return [decisions.get(each.number) for each in attempted.batch.deliveries]


def _record_attempts(tx: Transaction, attempted: Attempted, ended: list[tuple[Delivery, Result]]) -> None:
    alike: defaultdict[tuple[int | None, str | None, str | None], list[int]] = defaultdict(list)
    for delivery, result in ended:
        response = result.response
        is_over = delivery.state != "pending" or (delivery.event == "deleted" and result.verdict == "delivered")
        if is_over and _is_erased(tx, delivery):
            # A receiver may quote the copy that it drops. That reply is kept only while it may explain a failure.
            response = None
            attempts.erase_replies_to(tx, delivery.number)
        if result.verdict != "later":
            alike[result.status, result.error, response].append(delivery.number)
    for outcome, numbers in alike.items():
        attempts.add(tx, numbers, Attempt(attempted.started_at, attempted.finished_at, *outcome))


def _is_erased(tx: Transaction, delivery: Delivery) -> bool:
    submission = submissions.get(tx, delivery.respondent_id)
    return submission is None or submission.deleted


def _decide(tx: Transaction, attempted: Attempted, ended: list[tuple[Delivery, Result]]) -> dict[int, Decision]:
    destination, now = attempted.batch.destination, attempted.finished_at
    schedule, decisions = destination.type.schedule, {}
    by_action: defaultdict[str, list[tuple[Delivery, Decision, int]]] = defaultdict(list)
    for delivery, result in ended:
        server_errors = delivery.server_errors + result.server_error
        decision = schedule.decide(result, delivery.tries + 1, server_errors, destination.settings.retry)
        by_action[decision.action].append((delivery, decision, server_errors))
        decisions[delivery.number] = decision

    def current_queue() -> Queue:
        queue = queues.get(tx, destination.queue_id)
        assert queue  # a queue is removed only with its owner, and so are its deliveries
        return queue

    if delivered := by_action["deliver"]:
        deliveries.end_all(tx, [each.number for each, _, _ in delivered], "delivered", now)
        queue = current_queue()
        # An attempt that began before the failure says nothing of the receiver since.
        if not queue.one_at_a_time or attempted.batch.alone:
            rules.note_success(tx, queue, now)
            if queue.one_at_a_time:
                queues.set_one_at_a_time(tx, queue.id, False)
    if failed := by_action["fail"]:
        deliveries.end_all(tx, [each.number for each, _, _ in failed], "failed", now)
        rules.note_failure(tx, current_queue(), now, len(failed))
    # Of a batch, only the first delivery that must wait gets a schedule. The others wait behind it.
    for delivery, decision, _ in by_action["later"][:1]:
        deliveries.schedule(tx, delivery.number, delivery.tries, delivery.server_errors, now + decision.wait)
    for delivery, decision, server_errors in (by_action["hold"] + by_action["retry"])[:1]:
        tries, queue = delivery.tries + 1, current_queue()
        if not queue.one_at_a_time:
            queues.set_one_at_a_time(tx, queue.id, True)
        if decision.action == "hold":
            deliveries.schedule(tx, delivery.number, tries, server_errors, held=True)
            rules.note_hold(tx, queue, delivery, destination, tries, now)
        else:
            deliveries.schedule(tx, delivery.number, tries, server_errors, now + decision.wait)
            if schedule.then != "hold":  # a schedule that ends in a hold has the `held` alert instead
                rules.note_retry(tx, queue, delivery, attempted.started_at, now)
    return decisions
