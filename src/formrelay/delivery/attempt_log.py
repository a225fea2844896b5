"""The lines that an attempt leaves in the operator's log."""

import logging
from collections import Counter

from formrelay.base.clock import iso_seconds
from formrelay.delivery.settling import Attempted
from formrelay.destinations.retries import Decision, Result
from formrelay.destinations.urls import host_of
from formrelay.store.queries.deliveries import Delivery

log = logging.getLogger("formrelay.delivery.runner")  # the name that JSON logs show


def log_attempt(attempted: Attempted, decisions: dict[int, Decision]) -> None:
    """One line for each delivery that failed, and one for all of a batch that ended in another way."""
    deliveries = attempted.batch.deliveries
    if len(deliveries) == 1:  # the usual case, which need not count
        if decision := decisions.get(deliveries[0].number):
            _log_one(attempted, deliveries[0], attempted.results[0], decision, 0)
        return
    unlogged = Counter(decisions[each.number].action for each in deliveries if each.number in decisions)
    for delivery, result in zip(deliveries, attempted.results, strict=True):
        decision = decisions.get(delivery.number)
        if decision and decision.action == "fail":
            _log_one(attempted, delivery, result, decision, 0)
        elif decision and decision.action in unlogged:
            _log_one(attempted, delivery, result, decision, unlogged.pop(decision.action) - 1)


def _log_one(attempted: Attempted, delivery: Delivery, result: Result, decision: Decision, others: int) -> None:
    destination, next_at = attempted.batch.destination, attempted.finished_at + decision.wait
    which = f"{delivery.id} and {others} more" if others else delivery.id
    match decision.action:
        case "later":
            log.info(
                "%s to destination %d waits until %s. %s", which, destination.id, iso_seconds(next_at), result.error
            )
            return
        case "deliver":
            level, consequence = logging.INFO, "delivered"
        case "retry":
            level, consequence = logging.WARNING, f"next attempt at {iso_seconds(next_at)}"
        case "fail":
            level, consequence = logging.ERROR, "failed, and moved to the error queue"
        case "hold":
            level, consequence = logging.ERROR, f"queue {delivery.queue_id} is held until its owner resumes it"
    log.log(
        level,
        "%s (%s) to destination %d at %s, attempt %d: %s in %d ms; %s",
        which,
        delivery.event,
        destination.id,
        host_of(destination.settings.url),
        delivery.tries + 1,
        result.status or (result.error or "accepted").rstrip("."),
        attempted.finished_at - attempted.started_at,
        consequence,
    )
