"""Stores a SurveyJS result or an XML instance: as a new submission, an edit, a late record or a further piece.

Each edit of an instance names the id that it replaces, so they form a chain. An edit whose predecessor has not come is
a submission of its own that awaits it. When that comes, it is the older record, and may link two submissions.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from formrelay.app.submissions import field_edits, history
from formrelay.app.submissions.editing import erase_submission
from formrelay.app.submissions.field_edits import (
    IncomingRecord,
    check_may_edit,
    filled,
    last_sent,
    may_edit,
    newest_revision,
    with_changes,
)
from formrelay.app.submissions.history import Receipt
from formrelay.base.clock import MINUTE
from formrelay.base.errors import Conflict, quoted
from formrelay.delivery import enqueue
from formrelay.formats.record import Record, fill_in_files, reuse_stored_files
from formrelay.forms.answers import Revision, files_in
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import field_states, files, forms, revisions, submissions
from formrelay.store.queries.field_states import FieldState, SentRecord
from formrelay.store.queries.revisions import NO_ORIGINAL
from formrelay.store.queries.submissions import StoredSubmission

PIECE_TIMEOUT = 15 * MINUTE


def accept_result(tx: Transaction, incoming: IncomingRecord) -> Receipt:
    if earlier := history.by_key(tx, incoming.form_id, incoming.record.key, incoming.fingerprint):
        return history.known(earlier)
    _, revision = field_edits.begin(tx, incoming)
    enqueue.for_new_submissions(tx, [revision], incoming.now)
    return history.receipt(revision, "new")


def accept_instance(tx: Transaction, incoming: IncomingRecord, *, incomplete: bool) -> Receipt:
    record, is_new = incoming.record, False
    if submission := _holder(tx, incoming.form_id, record.instance_id, incoming.fingerprint):
        revision = None if submission.deleted else _add_piece(tx, incoming, submission)
    else:
        before, after = _neighbours(tx, incoming)
        if before and after:
            submission, revision = _link(tx, incoming, before, after)
        elif submission := before or after:
            _take_id(tx, incoming, submission)
            revision = _edit(tx, incoming, submission) if before else _add_late_record(tx, incoming, submission)
        else:
            (submission, revision), is_new = field_edits.begin(tx, incoming), True
        if before is None:
            _await_predecessor(tx, incoming, submission)
    if submission.deleted:
        return history.known(submission)
    _keep_unnamed_files(tx, incoming, submission, record.unnamed_files)
    if revision or (submission.enqueue_at is not None and record.instance_id == submission.instance_id):
        # Without an id, a further piece could not be told from a new submission, so none is awaited.
        awaited = incomplete and record.instance_id is not None
        submissions.set_enqueue_at(tx, submission.respondent_id, incoming.now + PIECE_TIMEOUT if awaited else None)
        if not awaited:
            enqueue.for_revision(tx, revision or newest_revision(tx, submission), incoming.now)
        elif revision and tx.is_history:
            enqueue.skip_history(tx, revision, incoming.now)
    return history.receipt(revision, "new" if is_new else "changed") if revision else history.known(submission)


def keys_to_be_free(record: Record) -> tuple[str, ...] | None:
    """The keys besides its own that must be free for a whole record to be simply new. None if it cannot be."""
    if record.deprecated_id or record.unnamed_files:
        return None
    return (_awaited_key(record.instance_id),) if record.instance_id else ()


def successor_of(tx: Transaction, form_id: int, instance_id: str | None) -> StoredSubmission | None:
    """The submission with an edit that came before the record which it replaces."""
    return _holder(tx, form_id, _awaited_key(instance_id)) if instance_id else None


def _awaited_key(instance_id: str) -> str:
    return f"awaited\n{instance_id}"


def _holder(
    tx: Transaction, form_id: int, key: str | None, fingerprint: bytes | None = None
) -> StoredSubmission | None:
    """The submission that has taken a key, or the one that it has been merged into since."""
    submission = history.by_key(tx, form_id, key, fingerprint)
    while submission and submission.deleted and (into := field_states.merged_into(tx, submission.respondent_id)):
        submission = submissions.get(tx, into)
    return submission


def _neighbours(tx: Transaction, incoming: IncomingRecord) -> tuple[StoredSubmission | None, StoredSubmission | None]:
    """The submission that a new record edits, and the one that awaits it. Both only if the two are to become one."""
    record = incoming.record
    before = _holder(tx, incoming.form_id, record.deprecated_id) if record.instance_id else None
    after = successor_of(tx, incoming.form_id, record.instance_id)
    if after and not may_edit(incoming.caller, after):
        after = None
    if before is None:
        return None, after
    check_may_edit(incoming.caller, before)
    outdated = not before.deleted and record.deprecated_id != before.instance_id
    if after and (outdated or before.deleted or before == after):
        return None, after
    if outdated:
        raise Conflict(
            f"This edits {quoted(record.deprecated_id or '')}, but that submission has been edited since. "
            "Make the change again on its newest version."
        )
    # Whoever deleted one of the two may have taken it for a duplicate, so the other is not deleted with it.
    return before, None if after and after.deleted else after


def _take_id(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> None:
    """Even a deleted submission takes the id, or the next edit in the chain would bring it back as a new one."""
    assert incoming.record.instance_id
    submissions.add_key(tx, submission, incoming.record.instance_id, incoming.fingerprint)


def _await_predecessor(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> None:
    record = incoming.record
    if record.instance_id and record.deprecated_id and not successor_of(tx, incoming.form_id, record.deprecated_id):
        submissions.add_key(tx, submission, _awaited_key(record.deprecated_id), b"")


def _edit(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Revision | None:
    submissions.set_instance_id(tx, submission.respondent_id, incoming.record.instance_id)
    if submission.deleted:
        return None
    last = last_sent(tx, submission)
    sent = incoming.as_sent(reuse_stored_files(incoming.filled, filled(tx, incoming.form_id, last)))
    _keep_state(tx, incoming, submission, sent)
    outcome = with_changes(tx, incoming.form_id, newest_revision(tx, submission), last, sent)
    return field_edits.revise(tx, incoming, submission, outcome, incoming.original)


def _add_late_record(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Revision | None:
    """A record that has been replaced already changes no answer. It brings the files that its edits only name."""
    return None if submission.deleted else _add_files(tx, incoming, submission, keep_others=True)


def _add_piece(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Revision | None:
    if not incoming.record.uploads:
        return None
    newest = incoming.record.instance_id == submission.instance_id
    # An edit's first piece keeps each stored file that it names, before a later piece can bring a new one of that name.
    replacing = newest and incoming.record.deprecated_id is not None
    return _add_files(tx, incoming, submission, keep_others=newest, replacing=replacing)


def _add_files(
    tx: Transaction,
    incoming: IncomingRecord,
    submission: StoredSubmission,
    *,
    keep_others: bool,
    replacing: bool = False,
) -> Revision | None:
    last = last_sent(tx, submission)
    answers = fill_in_files(filled(tx, incoming.form_id, last), incoming.filled, replacing=replacing)
    sent = replace(last, answers=answers)
    if keep_others:
        _keep_files_outside(tx, incoming, submission, sent)
    if sent == last:
        return None
    check_may_edit(incoming.caller, submission)
    _keep_state(tx, incoming, submission, sent)
    current = newest_revision(tx, submission)
    outcome = with_changes(tx, incoming.form_id, current, last, sent)
    if submission.enqueue_at is None or outcome.overridden:
        return field_edits.revise(tx, incoming, submission, outcome)
    revisions.replace_answers(tx, submission.respondent_id, current.number, outcome.answers)
    return replace(current, answers=outcome.answers)


def _link(
    tx: Transaction, incoming: IncomingRecord, before: StoredSubmission, after: StoredSubmission
) -> tuple[StoredSubmission, Revision | None]:
    """Make one submission of two, with the newest answers and the office's corrections to both. The first survives."""
    form_id = incoming.form_id
    oldest, newest, held = last_sent(tx, before), last_sent(tx, after), newest_revision(tx, after)
    middle = incoming.as_sent(reuse_stored_files(incoming.filled, filled(tx, form_id, oldest)))
    with_files = fill_in_files(filled(tx, form_id, newest), filled(tx, form_id, middle))
    sent = replace(newest, answers=with_files)
    corrected = replace(held, answers=with_changes(tx, form_id, held, newest, sent).answers)
    outcome = with_changes(tx, form_id, newest_revision(tx, before), oldest, middle)
    outcome = with_changes(tx, form_id, outcome, middle, corrected)

    survivor, other = sorted((before, after), key=lambda each: each.respondent_id)
    original = (other is after and revisions.original(tx, after.respondent_id, after.revision)) or NO_ORIGINAL
    files.move(tx, other.respondent_id, survivor.respondent_id, but=original.original_file)
    erase_submission(tx, incoming.caller, other, incoming.record.by, incoming.now)
    field_states.mark_merged(tx, other.respondent_id, survivor.respondent_id)
    _take_id(tx, incoming, survivor)
    submissions.set_instance_id(tx, survivor.respondent_id, after.instance_id)
    _keep_state(tx, incoming, survivor, sent)
    _keep_files_outside(tx, incoming, survivor, sent)
    remark = f"A late record showed that submission {other.respondent_id} was the same one, so it is merged into this."
    return survivor, field_edits.revise(tx, incoming, survivor, outcome, original, [remark])


def _keep_state(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission, sent: SentRecord) -> None:
    """Store the field's newest record with its files, also those that the office's changes keep out of the answers."""
    named = {
        file.get("id") for file in files_in(forms.definition(tx, incoming.form_id, sent.form_version), sent.answers)
    }
    files.add(
        tx, incoming.form_id, submission.respondent_id, (up.id for up in incoming.record.uploads if up.id in named)
    )
    field_states.put(tx, submission.respondent_id, FieldState(sent))


def _keep_files_outside(
    tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission, sent: SentRecord
) -> None:
    named = files_in(forms.definition(tx, incoming.form_id, sent.form_version), sent.answers)
    held = {file.get("digest") for file in named}
    _keep_unnamed_files(tx, incoming, submission, [up for up in incoming.record.uploads if up.digest not in held])


def _keep_unnamed_files(
    tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission, uploads: Sequence[Upload]
) -> None:
    """Keep the files that no answer names beside the original, since the phone deletes what it has sent."""
    kept = (
        {(file["name"], file["digest"]) for file in files.unnamed(tx, submission.respondent_id)} if uploads else set()
    )
    for upload in uploads:
        if (upload.name, upload.digest) not in kept:
            check_may_edit(incoming.caller, submission)
            files.add_unnamed(tx, submission.form_id, submission.respondent_id, upload.as_answer())
            kept.add((upload.name, upload.digest))
