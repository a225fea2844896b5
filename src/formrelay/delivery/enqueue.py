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
                _queue_events(tx, revision, [(destination, "created")], {}, now)  # which only notes that it is lacking
    queue_created(tx, created, {}, now)


def for_revision(tx: Transaction, revision: Revision, now: int) -> None:
    """Queue what a submission's newest revision means for each destination of its form."""
    for_destinations(tx, _destinations_of(tx, revision), revision, now)


def _destinations_of(tx: Transaction, revision: Revision) -> list[Destination]:
    return destinations.of_forms(tx, [revision.form_id]).get(revision.form_id, [])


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
    for_destinations(
        tx, [each for each in _destinations_of(tx, revision) if not each.type.sends_history], revision, now
    )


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


def for_destinations(tx: Transaction, chosen: Sequence[Destination], newest: Revision, now: int) -> None:
    """Queue what a submission's newest revision means for some of its form's destinations."""
    known = copies.get_all(tx, [(each.id, newest.respondent_id) for each in chosen])
    events, doubted = [], []
    for destination in chosen:
        copy, wanted = known.get((destination.id, newest.respondent_id)), is_wanted(tx, destination, newest)
        if event := change(copy.queued_revision if copy else None, newest.number, wanted):
            events.append((destination, event))
        elif copy and assess(tx, destination, newest, copy, wanted) == "deleted":
            doubted.append(destination)
    _queue_events(tx, newest, events, known, now)
    for destination in doubted:
        # The receiver may still hold it. A `deleted` that is in the error queue is left for its owner to replay.
        undelivered = deliveries.undelivered_of(tx, destination.id, newest.respondent_id)
        if not (undelivered and undelivered[-1].state == "failed" and undelivered[-1].event == "deleted"):
            submission = submissions.get(tx, newest.respondent_id)
            assert submission  # it is read again, since `queue_again` may have renumbered it for another destination
            queue_again(tx, destination, revisions.get(tx, newest.respondent_id, submission.revision), "deleted", now)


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
    known = {(destination.id, newest.respondent_id): copy} if copy else {}
    return next(iter(_queue_events(tx, newest, [(destination, event)], known, now)), None)


def _renumber(tx: Transaction, destination: Destination, newest: Revision, now: int) -> Revision:
    """Store the same answers as a new revision, and keep in step the other destinations that are."""
    number = revisions.next_number(tx, newest)
    renumbered = replace(newest, number=number, modified_at=now, modified_by=None, comment=RENUMBERED)
    revisions.add(tx, renumbered, revisions.NO_ORIGINAL, now)
    for other in _destinations_of(tx, newest):
        copy = copies.get(tx, other.id, newest.respondent_id)
        if other.id != destination.id and copy and copy.state == "in_step":
            if other.is_notification:  # it has been told all that there is to tell
                same = replace(copy, queued_revision=number, confirmed_revision=copy.confirmed_revision and number)
                copies.put(tx, other.id, newest.respondent_id, same, copy)
            else:
                for_destinations(tx, [other], renumbered, now)
    return renumbered


def _queue_events(
    tx: Transaction,
    newest: Revision,
    events: Sequence[tuple[Destination, Event]],
    known: Mapping[CopyKey, Copy],
    now: int,
) -> list[str]:
    """Queue each event that its destination takes, and return the deliveries' ids. `known` has the stored copies."""
    new: list[tuple[Destination, int, int, Event]] = []
    awaiting: dict[CopyKey, Copy] = {}
    for destination, event in events:
        key, wanted = (destination.id, newest.respondent_id), event != "deleted"
        stored = known.get(key)
        if is_held_back(destination, newest):
            assess(tx, destination, newest, stored, wanted)
            continue
        copy = stored or Copy()
        copy = replace(
            copy,
            queued_revision=newest.number if wanted else None,
            first_revision=copy.first_revision if copy.queued_revision else newest.number,
        )
        if taken := _event_taken(tx, destination, event, newest.number):
            new.append((destination, newest.respondent_id, newest.number, taken))
            awaiting[key] = replace(copy, state="in_step" if wanted else "absent", awaiting=True)
        else:
            # A receiver that does not take `created` gets its copy in another way, and must still be told to drop it.
            copy = replace(copy, ever_sent=copy.ever_sent or wanted)
            copies.put(tx, *key, copy, stored)
            assess(tx, destination, newest, copy, wanted)
    if not new:
        return []
    added = _add(tx, new, now)
    numbers = {key: number for key, (number, _) in zip(awaiting, added, strict=True)}
    copies.put_all(tx, {key: replace(copy, last_delivery=numbers[key]) for key, copy in awaiting.items()}, known)
    return [delivery_id for _, delivery_id in added]


def queue_created(
    tx: Transaction, created: Sequence[tuple[Destination, int, int]], known: Mapping[CopyKey, Copy], now: int
) -> None:
    """Queue `created` for submissions that a destination was never given, each as its RespondentID and revision."""
    if not created:
        return
    added = _add(tx, [(*each, "created") for each in created], now)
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


def _add(tx: Transaction, new: Sequence[tuple[Destination, int, int, Event]], now: int) -> list[tuple[int, str]]:
    """Add deliveries, and see to it that their queues' runners learn of them."""
    rows = [(to.queue_id, to.id, respondent_id, revision, event) for to, respondent_id, revision, event in new]
    added = deliveries.add_all(tx, rows, now)
    by_queue = {to.queue_id: to for to, _, _, _ in new}
    queues.set_due_if_idle(tx, by_queue, now)
    for destination in by_queue.values():
        if destination.settings.parallel > 1:
            queues.wake(tx, destination.owner_id, destination.queue_id, now)
    return added
