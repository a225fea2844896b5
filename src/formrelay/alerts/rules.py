"""When an owner is told about a queue. Each alert commits with its cause, so a crash cannot lose it."""

from formrelay.alerts import texts
from formrelay.base.clock import HOUR, MINUTE
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import alerts, attempts, forms, queues
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue

STALLED_AFTER = 30 * MINUTE
FAILURE_ALERT_INTERVAL = HOUR


def note_success(tx: Transaction, queue: Queue, now: int) -> None:
    if queue.failing_since is None:
        return
    queues.set_outage(tx, queue.id, None, stalled=False)
    if queue.stalled:
        summary = texts.recovered(queues.summary(tx, queue.id), queue.failing_since, now)
        alerts.add(tx, queue, "recovered", summary, (), now)


def note_retry(tx: Transaction, queue: Queue, delivery: Delivery, started_at: int, now: int) -> None:
    if queue.failing_since is None:
        queues.set_outage(tx, queue.id, started_at, stalled=False)
    elif not queue.stalled and now - queue.failing_since >= STALLED_AFTER:
        queues.set_outage(tx, queue.id, queue.failing_since, stalled=True)
        summary = texts.stalled(queues.summary(tx, queue.id), queue.failing_since)
        alerts.add(tx, queue, "stalled", summary, attempts.of_delivery(tx, delivery.number)[-1:], now)


def note_hold(
    tx: Transaction, queue: Queue, delivery: Delivery, destination: Destination, tries: int, now: int
) -> None:
    form = forms.get(tx, queue.owner_id, destination.form_id)
    assert form
    tried = attempts.of_delivery(tx, delivery.number)[-tries:]
    summary = texts.held(queues.summary(tx, queue.id), form, tried[0].started_at)
    alerts.add(tx, queue, "held", summary, tried, now)


def note_failure(tx: Transaction, queue: Queue, now: int, failures: int = 1) -> None:
    """Count failed deliveries, and raise an alert at most hourly. With no new `failures`, it reports those counted."""
    count = queue.unalerted_failures + failures
    last = queue.failures_alerted_at
    if last is not None and now - last < FAILURE_ALERT_INTERVAL:
        queues.set_failures(tx, queue.id, last, count)
    elif count:
        state = queues.summary(tx, queue.id)
        queues.set_failures(tx, queue.id, now if state.failed else last, 0)
        if state.failed:  # else the owner has dealt with them already
            summary = texts.failed(state, count, last if queue.unalerted_failures else None)
            alerts.add(tx, queue, "failed", summary, attempts.last_of_failed(tx, queue.id), now)
