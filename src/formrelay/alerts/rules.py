"""When an owner is told about a queue. Each alert commits with its cause, so a crash cannot lose it."""

from formrelay.alerts import texts
from formrelay.base.clock import HOUR, MINUTE, SECOND
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import alerts, attempts, forms, queues
from formrelay.store.queries.alerts import Alert
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue

STALLED_AFTER = 30 * MINUTE
FAILURE_ALERT_INTERVAL = HOUR
EMAIL_DELAY = 15 * SECOND  # of a `failed` alert, so that its email counts the failures that follow at once

_GATHERING = MINUTE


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
    if last is not None and 0 <= now - last < FAILURE_ALERT_INTERVAL:
        # Failures that come close together are one event, so they join the alert that has not been emailed yet.
        if now - last < _GATHERING and (gathered := alerts.add_failures(tx, queue.id, last, failures)):
            alerts.reword(tx, queue.id, last, texts.failed(queue.url, gathered, None))
        else:
            queues.set_failures(tx, queue.id, last, count)
    elif count:
        state = queues.summary(tx, queue.id)
        queues.set_failures(tx, queue.id, now if state.failed else last, 0)
        if state.failed:  # else the owner has dealt with them already
            since, about = last if queue.unalerted_failures else None, attempts.last_of_failed(tx, queue.id)
            summary = texts.failed(queue.url, count, since)
            if since is None:
                alerts.add(tx, queue, "failed", summary, about, now, failures=count, delay=EMAIL_DELAY)
            else:
                alerts.add(tx, queue, "failed", summary, about, now)


def is_over(tx: Transaction, alert: Alert) -> bool:
    """Whether an alert no longer needs anybody to act."""
    if alert.queue_id is None:
        return alerts.has_newer(tx, alert)
    queue = queues.summary(tx, alert.queue_id)
    still_true = {"held": queue.held, "stalled": queue.stalled, "failed": queue.failed, "recovered": False}[alert.kind]
    return not still_true or alerts.has_newer(tx, alert)
