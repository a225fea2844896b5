"""What a field tool's record is to the store: a new submission, an edit, another piece, or something already known."""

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
from formrelay.formats.record import Record, carry_files, fill_in_files
from formrelay.forms.answers import Revision, files_in
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import files, kobo_records, revisions, submissions
from formrelay.store.queries.revisions import Original
from formrelay.store.queries.submissions import StoredSubmission

PIECE_PATIENCE = 15 * MINUTE


class Arrival(Struct, frozen=True):
    caller: Caller
    version: FormVersion
    record: Record
    fingerprint: bytes
    original: Original
    now: int

    @property
    def form_id(self) -> int:
        return self.version.stored.id


def accept_result(tx: Transaction, arrival: Arrival, *, key: str | None) -> Receipt:
    if earlier := history.by_key(tx, arrival.form_id, key, arrival.fingerprint):
        return history.known(earlier)
    _, revision = _begin(tx, replace(arrival, record=replace(arrival.record, key=key)))
    enqueue.announce_new(tx, revision, arrival.now)
    return history.receipt(revision, "new")


def accept_instance(tx: Transaction, arrival: Arrival, *, incomplete: bool) -> Receipt:
    record = arrival.record
    if submission := history.by_key(tx, arrival.form_id, record.instance_id, arrival.fingerprint):
        receipt, unannounced = _add_piece(tx, arrival, submission)
    elif record.instance_id and (submission := history.by_key(tx, arrival.form_id, record.deprecated_id)):
        receipt = _edit_instance(tx, arrival, submission)
        unannounced = receipt.result == "changed"
    else:
        submission, revision = _begin(tx, arrival)
        receipt, unannounced = history.receipt(revision, "new"), True
    if not submission.deleted:
        _keep_unnamed_files(tx, arrival, submission, record.unnamed_files)
    if unannounced:
        # Without an id, a further piece could not be told from a new submission, so none is awaited.
        awaited = incomplete and record.instance_id is not None
        submissions.set_announce_at(tx, submission.id, arrival.now + PIECE_PATIENCE if awaited else None)
        if not awaited:
            enqueue.announce(tx, revisions.get(tx, submission.id, receipt.revision), arrival.now)
    return receipt


def _add_piece(tx: Transaction, arrival: Arrival, submission: StoredSubmission) -> tuple[Receipt, bool]:
    """Also says whether the newest revision is still to be announced."""
    if submission.deleted:
        return history.known(submission), False
    record, current = arrival.record, revisions.get(tx, submission.id, submission.revision)
    newest = record.instance_id == submission.instance_id
    awaited = submission.announce_at is not None
    # An edit's first piece keeps each stored file that it names, before a later piece can bring a new one of that name.
    replacing = newest and record.deprecated_id is not None
    arrived = files_in(arrival.version.form, record.answers)
    answers, file_ids = fill_in_files(current.form, current.answers, arrived, replacing=replacing)
    if newest:
        held = {(file["name"], file.get("digest")) for file in files_in(current.form, answers)}
        _keep_unnamed_files(tx, arrival, submission, [up for up in record.uploads if (up.name, up.digest) not in held])
    if not file_ids:
        return history.known(submission), awaited and newest
    _check_may_edit(arrival.caller, submission)
    if awaited:
        revisions.replace_answers(tx, submission.id, current.number, answers)
        files.add(tx, submission.form_id, submission.id, file_ids)
        return history.receipt(current, "changed"), True
    revision = history.revise(tx, current, file_ids, arrival.now, modified_by=arrival.record.by, answers=answers)
    return history.receipt(revision, "changed"), True


def _edit_instance(tx: Transaction, arrival: Arrival, submission: StoredSubmission) -> Receipt:
    record = arrival.record
    _check_may_edit(arrival.caller, submission)
    if not submission.deleted and record.deprecated_id != submission.instance_id:
        raise Conflict(
            f"This edits {quoted(record.deprecated_id or '')}, but that submission has been edited since. "
            "Make the change again on its newest version."
        )
    # Taken even for a deleted submission, or the next edit in the chain would bring it back as a new one.
    assert record.instance_id
    submissions.add_key(tx, submission, record.instance_id, arrival.fingerprint)
    submissions.set_instance_id(tx, submission.id, record.instance_id)
    revision = _replace_answers(tx, arrival, submission)
    return history.receipt(revision, "changed") if revision else history.known(submission)


def accept_kobo_record(tx: Transaction, arrival: Arrival) -> Receipt:
    # An old record may have no instance id. Its answers then tell one state of it from another.
    record = replace(arrival.record, instance_id=arrival.record.instance_id or arrival.fingerprint.hex())
    arrival = replace(arrival, record=record)
    submission = history.by_key(tx, arrival.form_id, record.key)
    if submission is None:
        submission, first = _begin(tx, arrival)
        _remember_kobo_ids(tx, arrival, submission)
        enqueue.announce_new(tx, first, arrival.now)
        return history.receipt(first, "new")
    if submission.deleted:
        return history.known(submission)
    if not kobo_records.came_from_kobo(tx, submission.id):
        raise Conflict(f"The _id {record.key} is the key of a submission that did not come from Kobo.")
    if submissions.find_key(tx, submission.form_id, _kobo_key(arrival, record.instance_id)) is None:
        _check_may_edit(arrival.caller, submission)
        _remember_kobo_ids(tx, arrival, submission)
        submissions.set_instance_id(tx, submission.id, record.instance_id)
        revision = _replace_answers(tx, arrival, submission)
    else:
        revision = _change_status(tx, arrival, submission) if record.instance_id == submission.instance_id else None
    if revision is None:
        return history.known(submission)
    enqueue.announce(tx, revision, arrival.now)
    return history.receipt(revision, "changed")


def _kobo_key(arrival: Arrival, instance_id: str | None) -> str:
    """Kobo lets two records share an instance id."""
    return f"{arrival.record.key}\n{instance_id}"


def _remember_kobo_ids(tx: Transaction, arrival: Arrival, submission: StoredSubmission) -> None:
    record = arrival.record
    for key in {_kobo_key(arrival, record.instance_id), _kobo_key(arrival, record.deprecated_id or record.instance_id)}:
        if submissions.find_key(tx, submission.form_id, key) is None:
            submissions.add_key(tx, submission, key, arrival.fingerprint)


def _change_status(tx: Transaction, arrival: Arrival, submission: StoredSubmission) -> Revision | None:
    """Only the status is taken, so that an edit which was made here since stands."""
    current = revisions.get(tx, submission.id, submission.revision)
    status = arrival.record.answers.get(VALIDATION_STATUS)
    if status == current.answers.get(VALIDATION_STATUS):
        return None
    _check_may_edit(arrival.caller, submission)
    answers = {key: value for key, value in (current.answers | {VALIDATION_STATUS: status}).items() if value}
    return history.revise(
        tx, current, (), arrival.now, modified_by=arrival.record.by, original=arrival.original, answers=answers
    )


def _check_may_edit(caller: Caller, submission: StoredSubmission) -> None:
    if caller.scope == "submit" and caller.token_id != submission.token_id:
        raise Forbidden("A submit token can edit only the submissions that came through it.")


def _begin(tx: Transaction, arrival: Arrival) -> tuple[StoredSubmission, Revision]:
    record = arrival.record
    return history.begin(
        tx,
        arrival.caller,
        arrival.version,
        record.answers,
        (upload.id for upload in record.uploads),
        arrival.now,
        key=record.key,
        fingerprint=arrival.fingerprint,
        completed=record.completed,
        submitted_at=record.submitted_at,
        by=record.by,
        instance_id=record.instance_id,
        original=arrival.original,
    )


def _replace_answers(tx: Transaction, arrival: Arrival, submission: StoredSubmission) -> Revision | None:
    """None if that changes nothing."""
    if submission.deleted:
        return None
    enqueue.announce_awaited(tx, submission, arrival.now)
    current, version = revisions.get(tx, submission.id, submission.revision), arrival.version
    record = carry_files(arrival.record, version.form, files_in(current.form, current.answers))
    if record.answers == current.answers:
        return None
    return history.revise(
        tx,
        current,
        (upload.id for upload in record.uploads),
        arrival.now,
        modified_by=record.by,
        original=arrival.original,
        answers=record.answers,
        form=version.form,
        form_version=version.version,
    )


def _keep_unnamed_files(
    tx: Transaction, arrival: Arrival, submission: StoredSubmission, uploads: Sequence[Upload]
) -> None:
    """The phone drops what it has sent, so a file that no answer has room for is kept beside the original."""
    kept = {(file["name"], file["digest"]) for file in files.unnamed(tx, submission.id)} if uploads else set()
    for upload in uploads:
        if (upload.name, upload.digest) not in kept:
            _check_may_edit(arrival.caller, submission)
            files.add_unnamed(tx, submission.form_id, submission.id, upload.as_answer())
            kept.add((upload.name, upload.digest))
