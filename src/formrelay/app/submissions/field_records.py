"""Stores a field tool's record as a new submission, an edit or a further piece, or finds that it is already known."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.app.submissions.history import Receipt
from formrelay.base.clock import MINUTE
from formrelay.base.errors import Conflict, Forbidden, quoted
from formrelay.delivery import enqueue
from formrelay.formats.kobo import VALIDATION_STATUS
from formrelay.formats.record import Record, fill_in_files, reuse_stored_files
from formrelay.forms.answers import Revision, files_in
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import files, kobo_records, revisions, submissions
from formrelay.store.queries.revisions import Original
from formrelay.store.queries.submissions import StoredSubmission

PIECE_TIMEOUT = 15 * MINUTE


class IncomingRecord(Struct, frozen=True):
    caller: Caller
    version: FormVersion
    record: Record
    fingerprint: bytes
    original: Original
    now: int

    @property
    def form_id(self) -> int:
        return self.version.stored.id


def accept_result(tx: Transaction, incoming: IncomingRecord, *, key: str | None) -> Receipt:
    if earlier := history.by_key(tx, incoming.form_id, key, incoming.fingerprint):
        return history.known(earlier)
    _, revision = _begin(tx, replace(incoming, record=replace(incoming.record, key=key)))
    enqueue.for_new_submission(tx, revision, incoming.now)
    return history.receipt(revision, "new")


def accept_instance(tx: Transaction, incoming: IncomingRecord, *, incomplete: bool) -> Receipt:
    record = incoming.record
    if submission := history.by_key(tx, incoming.form_id, record.instance_id, incoming.fingerprint):
        receipt, needs_enqueue = _add_piece(tx, incoming, submission)
    elif record.instance_id and (submission := history.by_key(tx, incoming.form_id, record.deprecated_id)):
        receipt = _edit_instance(tx, incoming, submission)
        needs_enqueue = receipt.result == "changed"
    else:
        submission, revision = _begin(tx, incoming)
        receipt, needs_enqueue = history.receipt(revision, "new"), True
    if not submission.deleted:
        _keep_unnamed_files(tx, incoming, submission, record.unnamed_files)
    if needs_enqueue:
        # Without an id, a further piece could not be told from a new submission, so none is awaited.
        awaited = incomplete and record.instance_id is not None
        submissions.set_enqueue_at(tx, submission.respondent_id, incoming.now + PIECE_TIMEOUT if awaited else None)
        if not awaited:
            enqueue.for_revision(tx, revisions.get(tx, submission.respondent_id, receipt.revision), incoming.now)
    return receipt


def _add_piece(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> tuple[Receipt, bool]:
    """Add a further piece's files to a submission. Also says whether the newest revision is still to be enqueued."""
    if submission.deleted:
        return history.known(submission), False
    record, current = incoming.record, revisions.get(tx, submission.respondent_id, submission.revision)
    newest = record.instance_id == submission.instance_id
    awaited = submission.enqueue_at is not None
    # An edit's first piece keeps each stored file that it names, before a later piece can bring a new one of that name.
    replacing = newest and record.deprecated_id is not None
    arrived = files_in(incoming.version.form, record.answers)
    answers, file_ids = fill_in_files(current.form, current.answers, arrived, replacing=replacing)
    if newest:
        held = {(file["name"], file.get("digest")) for file in files_in(current.form, answers)}
        _keep_unnamed_files(tx, incoming, submission, [up for up in record.uploads if (up.name, up.digest) not in held])
    if not file_ids:
        return history.known(submission), awaited and newest
    _check_may_edit(incoming.caller, submission)
    if awaited:
        revisions.replace_answers(tx, submission.respondent_id, current.number, answers)
        files.add(tx, submission.form_id, submission.respondent_id, file_ids)
        return history.receipt(current, "changed"), True
    revision = history.revise(tx, current, file_ids, incoming.now, modified_by=incoming.record.by, answers=answers)
    return history.receipt(revision, "changed"), True


def _edit_instance(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Receipt:
    record = incoming.record
    _check_may_edit(incoming.caller, submission)
    if not submission.deleted and record.deprecated_id != submission.instance_id:
        raise Conflict(
            f"This edits {quoted(record.deprecated_id or '')}, but that submission has been edited since. "
            "Make the change again on its newest version."
        )
    # Taken even for a deleted submission, or the next edit in the chain would bring it back as a new one.
    assert record.instance_id
    submissions.add_key(tx, submission, record.instance_id, incoming.fingerprint)
    submissions.set_instance_id(tx, submission.respondent_id, record.instance_id)
    revision = _replace_answers(tx, incoming, submission)
    return history.receipt(revision, "changed") if revision else history.known(submission)


def accept_kobo_record(tx: Transaction, incoming: IncomingRecord) -> Receipt:
    # An old record may have no instance id. Its answers then tell one state of it from another.
    record = replace(incoming.record, instance_id=incoming.record.instance_id or incoming.fingerprint.hex())
    incoming = replace(incoming, record=record)
    submission = history.by_key(tx, incoming.form_id, record.key)
    if submission is None:
        submission, first = _begin(tx, incoming)
        _remember_kobo_ids(tx, incoming, submission)
        enqueue.for_new_submission(tx, first, incoming.now)
        return history.receipt(first, "new")
    if submission.deleted:
        return history.known(submission)
    if not kobo_records.came_from_kobo(tx, submission.respondent_id):
        raise Conflict(f"The _id {record.key} is the key of a submission that did not come from Kobo.")
    if submissions.find_key(tx, submission.form_id, _kobo_key(incoming, record.instance_id)) is None:
        _check_may_edit(incoming.caller, submission)
        _remember_kobo_ids(tx, incoming, submission)
        submissions.set_instance_id(tx, submission.respondent_id, record.instance_id)
        revision = _replace_answers(tx, incoming, submission)
    else:
        revision = _change_status(tx, incoming, submission) if record.instance_id == submission.instance_id else None
    if revision is None:
        return history.known(submission)
    enqueue.for_revision(tx, revision, incoming.now)
    return history.receipt(revision, "changed")


def _kobo_key(incoming: IncomingRecord, instance_id: str | None) -> str:
    """The key for a Kobo record's instance id. The id alone is not enough: Kobo lets two records share one."""
    return f"{incoming.record.key}\n{instance_id}"


def _remember_kobo_ids(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> None:
    record = incoming.record
    for key in {
        _kobo_key(incoming, record.instance_id),
        _kobo_key(incoming, record.deprecated_id or record.instance_id),
    }:
        if submissions.find_key(tx, submission.form_id, key) is None:
            submissions.add_key(tx, submission, key, incoming.fingerprint)


def _change_status(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Revision | None:
    """Take only the validation status from a Kobo record, so that an edit which was made here is kept."""
    current = revisions.get(tx, submission.respondent_id, submission.revision)
    status = incoming.record.answers.get(VALIDATION_STATUS)
    if status == current.answers.get(VALIDATION_STATUS):
        return None
    _check_may_edit(incoming.caller, submission)
    answers = {key: value for key, value in (current.answers | {VALIDATION_STATUS: status}).items() if value}
    return history.revise(
        tx, current, (), incoming.now, modified_by=incoming.record.by, original=incoming.original, answers=answers
    )


def _check_may_edit(caller: Caller, submission: StoredSubmission) -> None:
    if caller.scope == "submit" and caller.token_id != submission.token_id:
        raise Forbidden("A submit token can edit only the submissions that came through it.")


def _begin(tx: Transaction, incoming: IncomingRecord) -> tuple[StoredSubmission, Revision]:
    record = incoming.record
    return history.begin(
        tx,
        incoming.caller,
        incoming.version,
        record.answers,
        (upload.id for upload in record.uploads),
        incoming.now,
        key=record.key,
        fingerprint=incoming.fingerprint,
        completed=record.completed,
        submitted_at=record.submitted_at,
        by=record.by,
        instance_id=record.instance_id,
        original=incoming.original,
    )


def _replace_answers(tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission) -> Revision | None:
    """Replace a submission's answers with a record's. Returns None if that changes nothing."""
    if submission.deleted:
        return None
    enqueue.for_awaited_submission(tx, submission, incoming.now)
    current, version = revisions.get(tx, submission.respondent_id, submission.revision), incoming.version
    record = reuse_stored_files(incoming.record, version.form, files_in(current.form, current.answers))
    if record.answers == current.answers:
        return None
    return history.revise(
        tx,
        current,
        (upload.id for upload in record.uploads),
        incoming.now,
        modified_by=record.by,
        original=incoming.original,
        answers=record.answers,
        form=version.form,
        form_version=version.version,
    )


def _keep_unnamed_files(
    tx: Transaction, incoming: IncomingRecord, submission: StoredSubmission, uploads: Sequence[Upload]
) -> None:
    """Keep the files that no answer names beside the original, since the phone deletes what it has sent."""
    kept = (
        {(file["name"], file["digest"]) for file in files.unnamed(tx, submission.respondent_id)} if uploads else set()
    )
    for upload in uploads:
        if (upload.name, upload.digest) not in kept:
            _check_may_edit(incoming.caller, submission)
            files.add_unnamed(tx, submission.form_id, submission.respondent_id, upload.as_answer())
            kept.add((upload.name, upload.digest))
