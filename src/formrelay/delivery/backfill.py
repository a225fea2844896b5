"""Compares stored submissions with what a destination has, and its backlog with its settings as they are now."""

import time
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from formrelay.delivery import enqueue
from formrelay.destinations.copies import Copy
from formrelay.destinations.events import Event, event_to_repeat, event_to_send
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import copies, deliveries, destinations, queues, revisions, submissions
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.submissions import StoredSubmission

_SLICE_SECONDS = 0.005
_PAGE = 250
_LACKING = Copy(state="out_of_step")
_BEFORE_ALL = -(2**62)


class Options(Struct, frozen=True):
    since: int | None = None  # leave out what was submitted before then
    dry_run: bool = False
    again: bool = False  # also send what the receiver has
    inherited: frozenset[int] = frozenset()  # RespondentIDs that the receiver holds from an earlier destination
    unchecked: str | None = None  # why the receiver could not say what it holds


def backfill_some(
    tx: Transaction, destination: Destination, options: Options, after: int, now: int
) -> tuple[Counter[Event], int | None]:
    """Backfill for a few milliseconds, from after a RespondentID. Returns the events, and where to continue."""
    events, deadline = Counter[Event](), time.perf_counter() + _SLICE_SECONDS
    since = _BEFORE_ALL if options.since is None else options.since
    page = submissions.next_after(tx, destination.form_id, after, since, _PAGE)
    known = copies.get_all(tx, [(destination.id, each.respondent_id) for each in page])
    created: list[tuple[Destination, int, int]] = []  # submissions that it was never given, which are stored together

    def flush() -> None:
        events.update(["created"] * len(created))
        if options.dry_run:
            copies.put_all(tx, {(destination.id, each[1]): _LACKING for each in created}, known)
        else:
            enqueue.queue_created(tx, created, known, now)
        created.clear()

    until, can_be_first = None, "created" in destination.events and destination.held_from_version is None
    for submission in page:
        until = submission.respondent_id
        key = destination.id, until
        if until in options.inherited and not _is_wanted(tx, destination, submission):
            known[key] = _note_held(tx, destination, until, known.get(key))
        is_new = can_be_first and known.get(key, _LACKING) == _LACKING
        if (
            is_new
            and submission.enqueue_at is None
            and not submission.revision_floor
            and _is_wanted(tx, destination, submission)
        ):
            created.append((destination, until, submission.revision))
        elif key in known or not is_new or submission.revision_floor:
            flush()
            if destination.review_up_to and review_backlog(tx, destination, until, now):
                submission = submissions.get(tx, until) or submission  # it may have got a new revision
            if event := _backfill_one(tx, destination, submission, options, now):
                events[event] += 1
        if time.perf_counter() > deadline or tx.postponed:
            break
    flush()
    if options.since is None and destination.checked_up_to is not None and after <= destination.checked_up_to:
        destinations.set_checked(tx, destination.id, until and max(until, destination.checked_up_to))
    return events, until


def _note_held(tx: Transaction, destination: Destination, respondent_id: int, stored: Copy | None) -> Copy:
    """Record that the receiver holds a submission, which this destination may never have sent."""
    copy = replace(stored or _LACKING, ever_sent=True, confirmed_revision=None)
    copies.put(tx, destination.id, respondent_id, copy, stored)
    return copy


def _is_wanted(tx: Transaction, destination: Destination, submission: StoredSubmission) -> bool:
    if submission.deleted or not destination.condition.steps:
        return not submission.deleted
    return enqueue.is_wanted(tx, destination, revisions.get(tx, submission.respondent_id, submission.revision))


def update_copy(
    tx: Transaction, destination: Destination, respondent_id: int, now: int, *, dry_run: bool = False
) -> bool:
    """Backfill one submission. True if it needed a delivery."""
    submission = submissions.get(tx, respondent_id)
    assert submission
    return _backfill_one(tx, destination, submission, Options(dry_run=dry_run), now) is not None


def send_after_late_attempt(tx: Transaction, destination_id: int, respondent_id: int, now: int) -> None:
    """Queue a submission's newest state, which an attempt by a node that had lost its queue may have overwritten."""
    destination, submission = destinations.get(tx, destination_id), submissions.get(tx, respondent_id)
    if destination and submission and submission.enqueue_at is None:
        newest = revisions.get(tx, respondent_id, submission.revision)
        wanted = enqueue.is_wanted(tx, destination, newest)
        event = event_to_repeat(newest.number, destination.events) if wanted else "deleted"
        enqueue.queue_again(tx, destination, newest, event, now)


def _backfill_one(
    tx: Transaction, destination: Destination, submission: StoredSubmission, options: Options, now: int
) -> Event | None:
    copy = copies.get(tx, destination.id, submission.respondent_id)
    is_awaited = submission.enqueue_at is not None  # it reaches every destination when its last piece has come
    if is_awaited and copy is None:
        return None
    newest = revisions.get(tx, submission.respondent_id, submission.revision)
    wanted = enqueue.is_wanted(tx, destination, newest)
    event = enqueue.assess(tx, destination, newest, copy, wanted)
    if options.again and wanted and event != "created":
        event = event_to_repeat(newest.number, destination.events)
    if is_awaited or enqueue.is_held_back(destination, newest):
        return None
    if event is None:
        if copy and copy.queued_revision and not wanted:  # what was queued for it was discarded before it was sent
            enqueue.forget(tx, destination, newest.respondent_id)
        return None
    if not options.dry_run:
        enqueue.queue_again(tx, destination, newest, event, now)
    return event_to_send(event, newest.number, destination.events)


def check_some(tx: Transaction, destination_id: int, now: int) -> bool:
    """Compare a few more submissions with a destination whose settings have changed. False when all are done."""
    destination = destinations.get(tx, destination_id)
    if destination is None or destination.checked_up_to is None:
        return False
    _, until = backfill_some(tx, destination, Options(dry_run=True), destination.checked_up_to, now)
    return until is not None


def review_backlog(tx: Transaction, destination: Destination, respondent_id: int, now: int) -> bool:
    """Make a submission's pending deliveries obey settings that changed after they were queued. True if any did not."""
    submission = submissions.get(tx, respondent_id)
    assert submission  # a delivery does not outlive its submission's row
    pending = [each for each in deliveries.undelivered_of(tx, destination.id, respondent_id) if each.state == "pending"]
    if not pending or pending[0].number > destination.review_up_to:
        return False
    if _drop_excluded(tx, destination, pending, now):
        _backfill_one(tx, destination, submission, Options(), now)
        return True
    copy = copies.get(tx, destination.id, respondent_id)
    if (
        copy
        and not destination.is_notification
        and copy.generation != destination.generation
        and copy.queued_revision == submission.revision
        and copy.may_be_overtaken(submission.revision)
    ):
        # An attempt with the earlier payload may still arrive, after the same revision with the new payload.
        return _backfill_one(tx, destination, submission, Options(again=True), now) is not None
    return False


def _drop_excluded(tx: Transaction, destination: Destination, pending: list[Delivery], now: int) -> bool:
    dropped: list[Delivery] = []
    for delivery in pending:
        # Edits go with their `created`, so that the receiver is then told of the submission in the usual way.
        lacks_start = "created" in destination.events and any(each.event == "created" for each in dropped)
        if (lacks_start and delivery.event == "modified") or _is_excluded(tx, destination, delivery):
            deliveries.end(tx, delivery.number, "discarded", now)
            dropped.append(delivery)
    if dropped:
        queues.set_due(tx, destination.owner_id, destination.queue_id, now)
    return bool(dropped)


def _is_excluded(tx: Transaction, destination: Destination, delivery: Delivery) -> bool:
    if delivery.number > destination.review_up_to:
        return False
    copy = copies.get(tx, destination.id, delivery.respondent_id)
    if delivery.event not in destination.events or (copy and delivery.number < copy.confirmed_delivery):
        return True
    revision = revisions.get(tx, delivery.respondent_id, delivery.revision)
    return enqueue.is_wanted(tx, destination, revision) == (delivery.event == "deleted")
