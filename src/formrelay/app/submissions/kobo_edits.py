"""Stores a Kobo record. Its `_id` says which submission it is, and its instance ids which of its states is newest."""

from contextlib import suppress

from msgspec.structs import replace

from formrelay.app.submissions import field_edits, history
from formrelay.app.submissions.field_edits import IncomingRecord, check_may_edit, filled, may_edit
from formrelay.app.submissions.history import Receipt
from formrelay.base import exact_json
from formrelay.base.errors import Conflict, FormrelayError
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.formats.kobo import kobo_identity, state_key
from formrelay.formats.record import fill_in_files
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import field_states, kobo_records, origins, revisions, sources, submissions
from formrelay.store.queries.field_states import FieldState, SentRecord
from formrelay.store.queries.submissions import StoredSubmission

_MOST_SET_ASIDE = 8


def accept_kobo_record(tx: Transaction, incoming: IncomingRecord) -> Receipt:
    # An old record may have no instance id. Its answers then tell one state of it from another.
    has_id = incoming.record.instance_id is not None
    instance_id = incoming.record.instance_id or incoming.fingerprint.hex()
    record = replace(incoming.record, instance_id=instance_id)
    incoming = replace(incoming, record=record)
    submission = history.by_key(tx, incoming.form_id, record.key)
    if submission is None:
        submission, first = field_edits.begin(tx, incoming)
        _remember_ids(tx, incoming, submission)
        state = FieldState(replaces={instance_id: record.deprecated_id})
        field_states.add(tx, submission.respondent_id, state, record.digest)
        enqueue.for_new_submissions(tx, [first], incoming.now)
        return history.receipt(first, "new")
    if submission.deleted:
        return history.known(submission)
    if not kobo_records.came_from_kobo(tx, submission.respondent_id):
        raise Conflict(f"The _id {record.key} is the key of a submission that did not come from Kobo.")

    state, last = field_states.get(tx, submission.respondent_id), field_edits.last_sent(tx, submission)
    seen = submissions.find_key(tx, submission.form_id, state_key(record.key, instance_id))
    sent, candidates = incoming.as_sent(record.answers), [*state.set_aside, last]
    if instance_id == last.instance_id:
        if incoming.fingerprint == (last.fingerprint or (seen and seen.fingerprint)):
            # The same answers are not read again: with another version of the form they would look like changes.
            answers = fill_in_files(filled(tx, submission.form_id, last), incoming.filled)
            answers = field_edits.with_status_of(answers, record.answers)
            sent = replace(sent, form_version=last.form_version, answers=answers)
        candidates[-1] = sent
    elif seen is None or not has_id:
        candidates.append(sent)
    replaces = (state.replaces or _first_link(tx, submission)) | {instance_id: record.deprecated_id}
    newest, set_aside = _newest_of(candidates, replaces)
    if seen and newest.answers == last.answers and not may_edit(incoming.caller, submission):
        return history.known(submission)
    check_may_edit(incoming.caller, submission)
    _remember_ids(tx, incoming, submission)
    submissions.set_instance_id(tx, submission.respondent_id, newest.instance_id)
    if (changed := FieldState(newest, replaces, set_aside)) != state:
        field_states.put(tx, submission.respondent_id, changed)
        if source := sources.of_form(tx, submission.form_id):  # this copy may be old, and Kobo's own must win
            origins.fetch_again(tx, source.id, record.key or "")
    current = field_edits.newest_revision(tx, submission)
    outcome = field_edits.with_changes(tx, submission.form_id, current, last, newest)
    # Kobo names the first submitter for ever, and never an editor.
    is_review = (
        newest.answers != last.answers and field_edits.with_status_of(last.answers, newest.answers) == newest.answers
    )
    incoming = replace(incoming, record=replace(record, by=record.reviewer if is_review else None))
    if (revision := field_edits.revise(tx, incoming, submission, outcome, incoming.original)) is None:
        return history.known(submission)
    enqueue.for_revision(tx, revision, incoming.now)
    return history.receipt(revision, "changed")


def _newest_of(
    candidates: list[SentRecord], replaces: dict[str, str | None]
) -> tuple[SentRecord, tuple[SentRecord, ...]]:
    """The newest of a record's states, which are in their order of arrival, and those that may yet prove newer.

    A state that another replaces is older, and so is one that leads back to the original without a gap. Where edits are
    missing, only the order of arrival is left to go by.
    """
    replaced = {old for new, old in replaces.items() if old != new}
    ends = [each for each in candidates if each.instance_id not in replaced] or candidates[-1:]
    after_gap = [each for each in ends if not _leads_to_original(each.instance_id, replaces)]
    has_one_original = sum(old is None for old in replaces.values()) == 1
    newest = (after_gap if after_gap and has_one_original else ends)[-1]
    return newest, tuple(each for each in after_gap if each is not newest)[-_MOST_SET_ASIDE:]


def _leads_to_original(instance_id: str | None, replaces: dict[str, str | None]) -> bool:
    for _ in replaces:  # no more steps than that, even if records claim to replace each other
        if instance_id in replaces:
            instance_id = replaces[instance_id]
    return instance_id is None


def _first_link(tx: Transaction, submission: StoredSubmission) -> dict[str, str | None]:
    """What the newest record replaces, for a submission that was stored with no field state."""
    original = revisions.original(tx, submission.respondent_id, submission.revision)
    with suppress(FormrelayError):
        identity = kobo_identity(exact_json.decode((original and original.original) or b"{}", Limits()))
        if identity.instance_id:
            return {identity.instance_id: identity.deprecated_id}
    return {submission.instance_id or "": None}


def _remember_ids(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> None:
    record = incoming.record
    for key in {
        state_key(record.key, each or record.instance_id) for each in (record.instance_id, record.deprecated_id)
    }:
        if submissions.find_key(tx, submission.form_id, key) is None:
            submissions.add_key(tx, submission, key, incoming.fingerprint)
