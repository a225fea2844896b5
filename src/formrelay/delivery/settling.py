"""`settle`: records how attempts ended, what their receivers have confirmed, and what becomes of their deliveries."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from formrelay.alerts import rules
from formrelay.delivery import backfill
from formrelay.delivery.claiming import Batch, interval
from formrelay.delivery.enqueue import sent_by
from formrelay.destinations.retries import Decision, Result, RetrySchedule
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, copies, deliveries, destinations, queues, submissions
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue


class Attempted(Struct, frozen=True):
    """A batch whose attempt has ended, with a result for each delivery."""

    batch: Batch
    results: list[Result]
    started_at: int
    finished_at: int


class _Ended(Struct):
    """One delivery's part in an attempt."""

    attempted: Attempted
    delivery: Delivery  # as it is now
    result: Result
    destination: Destination | None  # as it is now
    is_current: bool  # the destination's URL and payload are still those of the attempt
    schedule: RetrySchedule


def settle(tx: Transaction, attempted: Sequence[Attempted]) -> dict[int, Decision]:
    """Record attempts, and decide what becomes of their deliveries, by number.

    There is no decision for a delivery that was discarded during its attempt, or whose URL or payload was changed.
    """
    if not attempted:
        return {}
    ended = _as_they_are_now(tx, attempted)
    _record_attempts(tx, ended)
    _note_copies(tx, ended)
    decisions: dict[int, Decision] = {}
    in_own_queue: list[_Ended] = []
    for each in ended:
        delivery, destination, result = each.delivery, each.destination, each.result
        claimed = each.attempted.batch.destination
        if delivery.state == "discarded":
            _settle_discarded(tx, each)
        elif delivery.state != "pending" or not (destination and each.is_current):
            continue
        elif destination.queue_id == claimed.queue_id:
            tries, server_errors = delivery.tries + 1, delivery.server_errors + result.server_error
            decisions[delivery.number] = each.schedule.decide(result, tries, server_errors, claimed.settings.retry)
            in_own_queue.append(each)
        elif result.verdict == "delivered":
            # A notification that arrived is not repeated at its new address. That says nothing of the new queue.
            decisions[delivery.number] = Decision("deliver")
    _limit_rates(tx, ended)
    _end_deliveries(tx, ended, decisions)
    _update_queues(tx, in_own_queue, decisions)
    return decisions


def is_settled(tx: Transaction, attempted: Attempted) -> bool:
    last = attempts.of_delivery(tx, attempted.batch.deliveries[0].number)[-1:]
    return [(each.started_at, each.finished_at) for each in last] == [(attempted.started_at, attempted.finished_at)]


def _as_they_are_now(tx: Transaction, attempted: Sequence[Attempted]) -> list[_Ended]:
    stored = deliveries.get_all(tx, [delivery.number for each in attempted for delivery in each.batch.deliveries])
    current = destinations.get_all(tx, {each.batch.destination.id for each in attempted})
    ended = []
    for each in attempted:
        destination = current.get(each.batch.destination.id)
        is_current = destination is not None and destination.generation == each.batch.destination.generation
        schedule = each.batch.destination.type.schedule
        for claimed, result in zip(each.batch.deliveries, each.results, strict=True):
            if delivery := stored.get(claimed.number):
                ended.append(_Ended(each, delivery, result, destination, is_current, schedule))
    return ended


def _record_attempts(tx: Transaction, ended: list[_Ended]) -> None:
    rows = []
    for each in ended:
        attempted, delivery, result = each.attempted, each.delivery, each.result
        response = result.response
        is_over = delivery.state != "pending" or (delivery.event == "deleted" and result.verdict == "delivered")
        if is_over and _is_erased(tx, delivery):
            # A receiver may quote the copy that it drops. That reply is kept only while it may explain a failure.
            response = None
            attempts.erase_replies_to(tx, delivery.number)
        if result.verdict != "later":
            times = attempted.started_at, attempted.finished_at
            rows.append((delivery.number, *times, result.status, result.error, response))
    attempts.add_all(tx, rows)


def _is_erased(tx: Transaction, delivery: Delivery) -> bool:
    submission = submissions.get(tx, delivery.respondent_id)
    return submission is None or submission.deleted


def _note_copies(tx: Transaction, ended: list[_Ended]) -> None:
    keys = [(each.delivery.destination_id, each.delivery.respondent_id) for each in ended]
    known = copies.get_all(tx, keys)
    noted = {
        key: known[key].after_attempt(
            each.delivery.number, sent_by(each.delivery), each.result, is_current=each.is_current
        )
        for key, each in zip(keys, ended, strict=True)
    }
    copies.put_all(tx, noted, known)


def _settle_discarded(tx: Transaction, ended: _Ended) -> None:
    now = ended.attempted.finished_at
    if ended.result.verdict == "delivered":  # the discard came too late
        deliveries.end(tx, ended.delivery.number, "delivered", now)
    if ended.destination:
        backfill.update_copy(tx, ended.destination, ended.delivery.respondent_id, now, dry_run=True)


def _limit_rates(tx: Transaction, ended: list[_Ended]) -> None:
    until: dict[int, int] = {}
    for each in ended:
        if (destination := each.destination) and (rate := destination.settings.rate):
            known = until.get(destination.id, destination.rate_limited_until)
            until[destination.id] = max(known, each.attempted.started_at + interval(rate))
    for destination_id, moment in until.items():
        destinations.limit_rate(tx, destination_id, moment)


def _end_deliveries(tx: Transaction, ended: list[_Ended], decisions: dict[int, Decision]) -> None:
    by_action: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for each in ended:
        if decision := decisions.get(each.delivery.number):
            by_action[decision.action].append((each.delivery.number, each.attempted.finished_at))
    deliveries.end_all(tx, "delivered", by_action["deliver"])
    deliveries.end_all(tx, "failed", by_action["fail"])


def _update_queues(tx: Transaction, ended: list[_Ended], decisions: dict[int, Decision]) -> None:
    """A success changes nothing in a queue that was well. All other attempts are gone through one by one."""
    stored = queues.get_all(tx, {each.delivery.queue_id for each in ended})
    well = {each.id for each in stored.values() if each.failing_since is None and not each.one_at_a_time}
    telling = [
        each
        for each in ended
        if each.delivery.queue_id not in well or decisions[each.delivery.number].action != "deliver"
    ]
    for _, of_attempt in groupby(telling, key=lambda each: id(each.attempted)):
        _update_queue(tx, [*of_attempt], decisions)


def _update_queue(tx: Transaction, ended: list[_Ended], decisions: dict[int, Decision]) -> None:
    """Record what one attempt says of its queue, and schedule what must wait."""
    attempted = ended[0].attempted
    destination, now = attempted.batch.destination, attempted.finished_at
    by_action: defaultdict[str, list[_Ended]] = defaultdict(list)
    for each in ended:
        by_action[decisions[each.delivery.number].action].append(each)

    def current_queue() -> Queue:
        queue = queues.get(tx, destination.queue_id)
        assert queue  # a queue is removed only with its owner, and so are its deliveries
        return queue

    if by_action["deliver"]:
        queue = current_queue()
        # An attempt that began before the failure says nothing of the receiver since.
        if not queue.one_at_a_time or attempted.batch.alone:
            rules.note_success(tx, queue, now)
            if queue.one_at_a_time:
                queues.set_one_at_a_time(tx, queue.id, False)
    if failed := by_action["fail"]:
        rules.note_failure(tx, current_queue(), now, len(failed))
    # Of a batch, only the first delivery that must wait gets a schedule. The others wait behind it.
    for delivery in [each.delivery for each in by_action["later"][:1]]:
        at = now + decisions[delivery.number].wait
        deliveries.schedule(tx, delivery.number, delivery.tries, delivery.server_errors, at)
    for each in (by_action["hold"] + by_action["retry"])[:1]:
        delivery, decision, queue = each.delivery, decisions[each.delivery.number], current_queue()
        tries, server_errors = delivery.tries + 1, delivery.server_errors + each.result.server_error
        if not queue.one_at_a_time:
            queues.set_one_at_a_time(tx, queue.id, True)
        if decision.action == "hold":
            deliveries.schedule(tx, delivery.number, tries, server_errors, held=True)
            rules.note_hold(tx, queue, delivery, destination, tries, now)
        else:
            deliveries.schedule(tx, delivery.number, tries, server_errors, now + decision.wait)
            if destination.type.schedule.then != "hold":  # a schedule that ends in a hold has the `held` alert instead
                rules.note_retry(tx, queue, delivery, attempted.started_at, now)
