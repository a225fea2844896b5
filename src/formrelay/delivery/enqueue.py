"""The one way in which deliveries are made, shared by submission, edit, deletion, backfill and replay."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

import msgspec
from msgspec.structs import replace

from formrelay.destinations.copies import Copy, Sent
from formrelay.destinations.events import Event, change, event_to_send
from formrelay.forms.answers import Revision
from formrelay.forms.conditions import matches
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import copies, deliveries, destinations, queues, revisions, submissions
from formrelay.store.queries.copies import CopyKey
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.submissions import StoredSubmission

_QUICK_CONDITION = 25_000  # checks times bytes of answers: a few milliseconds at worst
_BYTES_PER_CHECK = 200  # stands for the work of a check that does not depend on the answers
RENUMBERED = "No answer was changed. The new number makes receivers take this in place of what they may hold."
"""The comment of a revision that the server makes. The history knows such a revision by it, so it must not change."""


def for_new_submissions(tx: Transaction, firsts: Sequence[Revision], now: int) -> None:
    """Queue `created` for submissions that this transaction has made, and of which no receiver can have a copy."""
    of_form = destinations.of_forms(tx, {each.form_id for each in firsts})
    taking = {each.id for each in chain(*of_form.values()) if _event_taken(tx, each, "created", 1)}
    created: list[tuple[Destination, int, int]] = []
    for revision in firsts:
        for destination in of_form[revision.form_id]:
            if not is_wanted(tx, destination, revision):
                continue
            if destination.id in taking and not is_held_back(destination, revision):
                created.append((destination, revision.respondent_id, revision.number))
            else:
                queue_event(tx, destination, revision, None, "created", now)  # which only notes that it is lacking
    queue_created(tx, created, {}, now)


def for_revision(tx: Transaction, revision: Revision, now: int) -> None:
    """Queue what a submission's newest revision means for each destination of its form."""
    for destination in destinations.of_form(tx, revision.form_id):
        for_destination(tx, destination, revision, now)


def for_awaited_submission(tx: Transaction, submission: StoredSubmission, now: int) -> None:
    """Stop waiting for more pieces of a submission, if any were awaited, and queue what has come."""
    if submission.enqueue_at is not None:
        submissions.set_enqueue_at(tx, submission.respondent_id, None)
        for_revision(tx, revisions.get(tx, submission.respondent_id, submission.revision), now)


@contextmanager
def as_history(tx: Transaction) -> Iterator[None]:
    """Inside the block, all changes are an import of earlier ones, which some types send only in a backfill."""
    before, tx.is_history = tx.is_history, True
    try:
        yield
    finally:
        tx.is_history = before


def skip_history(tx: Transaction, revision: Revision, now: int) -> None:
    """Note an imported revision as skipped where history is not sent. It is queued later, when it would seem new."""
    for destination in destinations.of_form(tx, revision.form_id):
        if not destination.type.sends_history:
            for_destination(tx, destination, revision, now)


def wanted_by(destination: Destination, revision: Revision) -> bool:
    return not revision.deleted and matches(destination.condition, revision)


def is_wanted(tx: Transaction, destination: Destination, revision: Revision) -> bool:
    """`wanted_by` inside a change. A condition that may take long is evaluated where it holds up no other owner."""
    condition = destination.condition
    if revision.deleted or not condition.steps:
        return not revision.deleted
    answers = msgspec.json.encode(revision.answers)
    return tx.compute(
        lambda: (condition, revision.form_id, revision.form_version, revision.completed, answers),
        partial(matches, condition, revision),
        quick=len(condition.checks) * (len(answers) + _BYTES_PER_CHECK) <= _QUICK_CONDITION,
        meanwhile=False,
    )


def for_destination(tx: Transaction, destination: Destination, newest: Revision, now: int) -> None:
    """Queue what a submission's newest revision means for one destination."""
    copy, wanted = copies.get(tx, destination.id, newest.respondent_id), is_wanted(tx, destination, newest)
    if event := change(copy.queued_revision if copy else None, newest.number, wanted):
        queue_event(tx, destination, newest, copy, event, now)
    elif copy and assess(tx, destination, newest, copy, wanted) == "deleted":
        # The receiver may still hold it. A `deleted` that is in the error queue is left for its owner to replay.
        undelivered = deliveries.undelivered_of(tx, destination.id, newest.respondent_id)
        if not (undelivered and undelivered[-1].state == "failed" and undelivered[-1].event == "deleted"):
            queue_again(tx, destination, newest, "deleted", now)


def is_held_back(destination: Destination, newest: Revision) -> bool:
    """A deletion never waits. But that a condition no longer matches may be only because of what was dropped."""
    return not newest.deleted and destination.is_held_back(newest.respondent_id, newest.form_version)


def assess(
    tx: Transaction, destination: Destination, newest: Revision, copy: Copy | None, wanted: bool
) -> Event | None:
    """Record how a copy stands, and return the event that it needs beyond what is pending."""
    known = copy or Copy()
    undelivered = deliveries.undelivered_of(tx, destination.id, newest.respondent_id) if copy else []
    pending = next((each for each in reversed(undelivered) if each.state == "pending"), None)
    # A notification that arrived stays sent, whatever its destination has been changed to and back from.
    generation = known.generation if destination.is_notification else destination.generation
    held = sent_by(pending) if pending else known.confirmed(generation)
    if held and not destination.is_notification and held.revision < revisions.floor(tx, newest.respondent_id):
        held, known = None, replace(known, ever_sent=True)  # the receiver may have a higher number, and ignore this one
    event = known.needed_event(held, newest.number, wanted)
    if event is None:
        known = replace(known, state="in_step" if wanted else "absent")
    else:
        is_taken = event_to_send(event, newest.number, destination.events)
        known = replace(known, state="out_of_step" if is_taken else "skipped")
    known = replace(
        known, awaiting=pending is not None, last_delivery=pending.number if pending else known.last_delivery
    )
    copies.put(tx, destination.id, newest.respondent_id, known, copy)
    return event


def forget(tx: Transaction, destination: Destination, respondent_id: int) -> None:
    """Record that a destination was never given a submission, so that the next edit needs no `deleted`."""
    if copy := copies.get(tx, destination.id, respondent_id):
        copies.put(tx, destination.id, respondent_id, replace(copy, queued_revision=None), copy)


def sent_by(delivery: Delivery) -> Sent:
    return Sent(delivery.revision, delivery.event == "deleted")


def queue_again(tx: Transaction, destination: Destination, newest: Revision, event: Event, now: int) -> str | None:
    """Queue an event for a revision that is not new, in place of the submission's failed deliveries.

    A receiver applies requests with equal revisions in the order in which they arrive. So if one that says something
    else may still arrive, or if the receiver may have a higher number, the submission gets a new revision first.
    """
    copy = copies.get(tx, destination.id, newest.respondent_id)
    if event_to_send(event, newest.number, destination.events) and not is_held_back(destination, newest):
        deliveries.discard_failed_of(tx, destination.id, newest.respondent_id, now)
        contradicts = copy and (
            copy.generation != destination.generation or (copy.queued_revision is None) != (event == "deleted")
        )
        is_outdated = newest.number < revisions.floor(tx, newest.respondent_id)
        may_be_overtaken = copy and contradicts and copy.may_be_overtaken(newest.number)
        if (is_outdated or may_be_overtaken) and not destination.is_notification:
            newest = _renumber(tx, destination, newest, now)
    return queue_event(tx, destination, newest, copy, event, now)


def _renumber(tx: Transaction, destination: Destination, newest: Revision, now: int) -> Revision:
    """Store the same answers as a new revision, and keep in step the other destinations that are."""
    number = revisions.next_number(tx, newest)
    renumbered = replace(newest, number=number, modified_at=now, modified_by=None, comment=RENUMBERED)
    revisions.add(tx, renumbered, revisions.NO_ORIGINAL, now)
    for other in destinations.of_form(tx, newest.form_id):
        copy = copies.get(tx, other.id, newest.respondent_id)
        if other.id != destination.id and copy and copy.state == "in_step":
            if other.is_notification:  # it has been told all that there is to tell
                same = replace(copy, queued_revision=number, confirmed_revision=copy.confirmed_revision and number)
                copies.put(tx, other.id, newest.respondent_id, same, copy)
            else:
                for_destination(tx, other, renumbered, now)
    return renumbered


def queue_event(
    tx: Transaction, destination: Destination, newest: Revision, copy: Copy | None, event: Event, now: int
) -> str | None:
    """Queue an event if the destination takes it, and return the delivery's id. `copy` is what is stored."""
    known, wanted = copy or Copy(), event != "deleted"
    if is_held_back(destination, newest):
        assess(tx, destination, newest, copy, wanted)
        return None
    known = replace(
        known,
        queued_revision=newest.number if wanted else None,
        first_revision=known.first_revision if known.queued_revision else newest.number,
    )
    if (taken := _event_taken(tx, destination, event, newest.number)) is None:
        # A receiver that does not take `created` gets its copy in another way, and must still be told to drop it.
        known = replace(known, ever_sent=known.ever_sent or wanted)
        copies.put(tx, destination.id, newest.respondent_id, known, copy)
        assess(tx, destination, newest, known, wanted)
        return None
    [(number, delivery_id)] = _add(tx, [(destination, newest.respondent_id, newest.number)], taken, now)
    known = replace(known, last_delivery=number, state="in_step" if wanted else "absent", awaiting=True)
    copies.put(tx, destination.id, newest.respondent_id, known, copy)
    return delivery_id


def queue_created(
    tx: Transaction, created: Sequence[tuple[Destination, int, int]], known: Mapping[CopyKey, Copy], now: int
) -> None:
    """`queue_event` for many submissions that a destination was never given, each as its RespondentID and revision."""
    if not created:
        return
    added = _add(tx, created, "created", now)
    unknown, queued = [], {}
    for (destination, respondent_id, revision), (number, _) in zip(created, added, strict=True):
        if (key := (destination.id, respondent_id)) in known:
            queued[key] = Copy(revision, revision, number, state="in_step", awaiting=True)
        else:
            unknown.append(number)
    copies.put_all(tx, queued, known)
    copies.add_queued(tx, unknown)


def _event_taken(tx: Transaction, destination: Destination, event: Event, revision: int) -> Event | None:
    if tx.is_history and not destination.type.sends_history:
        return None
    return event_to_send(event, revision, destination.events)


def _add(tx: Transaction, new: Sequence[tuple[Destination, int, int]], event: Event, now: int) -> list[tuple[int, str]]:
    """Add deliveries, and see to it that their queues' runners learn of them."""
    rows = [(to.queue_id, to.id, respondent_id, revision, event) for to, respondent_id, revision in new]
    added = deliveries.add_all(tx, rows, now)
    by_queue = {to.queue_id: to for to, _, _ in new}
    queues.set_due_if_idle(tx, by_queue, now)
    for destination in by_queue.values():
        if destination.settings.parallel > 1:
            queues.wake(tx, destination.owner_id, destination.queue_id, now)
    return added
