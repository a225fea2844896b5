"""The one way in which deliveries are made, shared by submission, edit, deletion, backfill and replay."""

from formrelay.destinations.events import Event, change, event_to_repeat, event_to_send
from formrelay.forms.answers import Revision
from formrelay.forms.conditions import matches
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import copies, deliveries, destinations, queues, revisions, submissions
from formrelay.store.queries.copies import Copy
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.submissions import StoredSubmission


def for_revision(tx: Transaction, revision: Revision, now: int) -> None:
    """Queue what a submission's newest revision means for each destination of its form."""
    for destination in destinations.of_form(tx, revision.form_id):
        update_copy(tx, destination, revision, now)


def for_new_submission(tx: Transaction, revision: Revision, now: int) -> None:
    """Queue `created` for a submission that this transaction has made, and of which no receiver can have a copy."""
    for destination in destinations.of_form(tx, revision.form_id):
        if wanted_by(destination, revision):
            _queue(tx, destination, revision, None, "created", now)


def for_awaited_submission(tx: Transaction, submission: StoredSubmission, now: int) -> None:
    """Stop waiting for more pieces of a submission, if any were awaited, and queue what has come."""
    if submission.enqueue_at is not None:
        submissions.set_enqueue_at(tx, submission.respondent_id, None)
        for_revision(tx, revisions.get(tx, submission.respondent_id, submission.revision), now)


def wanted_by(destination: Destination, revision: Revision) -> bool:
    return not revision.deleted and matches(destination.condition, revision)


def update_copy(
    tx: Transaction, destination: Destination, newest: Revision, now: int, *, again: bool = False, dry_run: bool = False
) -> bool:
    """Queue what makes a destination's copy true, or with `again` even what it has. True if there is a delivery."""
    copy = copies.get(tx, destination.id, newest.respondent_id)
    wanted = wanted_by(destination, newest)
    event = change(copy.revision if copy else None, newest.number, wanted)
    if again and wanted and event != "created":
        event = event_to_repeat(newest.number, destination.settings.events)
    if event is None:
        return False
    if dry_run:
        return event_to_send(event, newest.number, destination.settings.events) is not None
    return _queue(tx, destination, newest, copy, event, now)


def replay(tx: Transaction, destination: Destination, delivery: Delivery, now: int) -> bool:
    """Send a delivery again, or where that would be old data, the newest state. True if anything was queued."""
    submission = submissions.get(tx, delivery.respondent_id)
    assert submission  # a delivery does not outlive its submission's row
    for_awaited_submission(tx, submission, now)
    copy = copies.get(tx, destination.id, submission.respondent_id)
    is_latest = copy is not None and copy.last_delivery == delivery.number and delivery.revision == submission.revision
    if delivery.state == "failed" and is_latest:
        deliveries.requeue(tx, delivery)
        queues.set_due_if_idle(tx, destination.owner_id, destination.queue_id, now)
        return True
    # The newest state stands in for every failed delivery of this submission, so it is queued once for them all.
    never_arrived = deliveries.discard_failed_of(tx, destination.id, submission.respondent_id, now)
    if delivery.state == "discarded":
        never_arrived.append(delivery.event)
    newest = revisions.get(tx, submission.respondent_id, submission.revision)
    event: Event
    if not wanted_by(destination, newest):
        event = "deleted"
    elif "created" in never_arrived or copy is None or copy.revision is None:
        event = "created"
    else:
        event = event_to_repeat(newest.number, destination.settings.events)
    return _queue(tx, destination, newest, copy, event, now)


def _queue(
    tx: Transaction, destination: Destination, revision: Revision, copy: Copy | None, event: Event, now: int
) -> bool:
    last_delivery = copy.last_delivery if copy else None
    sent = event_to_send(event, revision.number, destination.settings.events)
    if sent:
        last_delivery = deliveries.add(
            tx, destination.queue_id, destination.id, revision.respondent_id, revision.number, sent, now
        )
        queues.set_due_if_idle(tx, destination.owner_id, destination.queue_id, now)
    first_revision = copy.first_revision if copy and copy.revision is not None else revision.number
    remembered = Copy(None if event == "deleted" else revision.number, first_revision, last_delivery)
    copies.put(tx, destination.id, revision.respondent_id, remembered, replaces=copy is not None)
    return sent is not None
