"""Sends again what has failed or ended, but never data that is older than what the receiver has."""

from formrelay.delivery import backfill, enqueue
from formrelay.destinations.copies import Copy
from formrelay.destinations.events import Event, event_to_repeat
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import copies, deliveries, destinations, queues, revisions, submissions
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination


def replay(tx: Transaction, destination: Destination, delivery: Delivery, now: int) -> str | None:
    """Queue a delivery at the end again or, if it is out of date, the newest state. Returns the queued id."""
    submission = submissions.get(tx, delivery.respondent_id)
    assert submission  # a delivery does not outlive its submission's row
    enqueue.for_awaited_submission(tx, submission, now)
    copy = copies.get(tx, destination.id, submission.respondent_id) or Copy()
    newest = revisions.get(tx, submission.respondent_id, submission.revision)
    wanted = enqueue.is_wanted(tx, destination, newest)
    if (
        delivery.state == "failed"
        and (delivery.number, delivery.revision) == (copy.last_delivery, newest.number)
        and delivery.event in destination.events
        and wanted != (delivery.event == "deleted")
    ):
        deliveries.requeue(tx, delivery)
        enqueue.assess(tx, destination, newest, copy, wanted)
        queues.set_due_if_idle(tx, [destination.queue_id], now)
        return delivery.id

    # The newest state stands in for every failed delivery of this submission, so it is queued once for them all.
    never_arrived = deliveries.discard_failed_of(tx, destination.id, submission.respondent_id, now)
    if delivery.state == "discarded":
        never_arrived.append(delivery.event)
    event: Event
    if not wanted:
        event = "deleted"
    elif "created" in never_arrived or copy.queued_revision is None:
        event = "created"
    else:
        event = event_to_repeat(newest.number, destination.events)
    return enqueue.queue_again(tx, destination, newest, event, now)


def put_ahead(tx: Transaction, destination: Destination, failed: Delivery, now: int) -> bool:
    """Put a failed delivery back ahead of those that wait. True if it, or something in its place, was queued.

    If the receiver has since confirmed something newer, it is discarded instead, and what is lacking joins the end.
    """
    copy = copies.get(tx, destination.id, failed.respondent_id) or Copy()
    last = deliveries.undelivered_of(tx, destination.id, failed.respondent_id)[-1]
    if failed.number < copy.confirmed_delivery or last.number != copy.last_delivery:
        deliveries.end(tx, failed.number, "discarded", now)
        return last.number == failed.number and backfill.update_copy(tx, destination, failed.respondent_id, now)
    deliveries.requeue(tx, failed, ahead=True)
    # A newer delivery may be under way, and the settings may have changed. The runner looks again before it sends.
    destinations.review_backlog(tx, destination.id, last.number)
    backfill.update_copy(tx, destination, failed.respondent_id, now, dry_run=True)
    return True
