"""Edits from the field. A record is compared with the last one that came, and only that difference is applied."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.app.submissions.history import NewSubmission
from formrelay.base.errors import Forbidden
from formrelay.delivery import enqueue
from formrelay.formats.kobo import VALIDATION_STATUS
from formrelay.formats.merging import Filled, merge
from formrelay.formats.record import Record, fill_in_files
from formrelay.forms.answers import Answers, Revision
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import field_states, forms, revisions
from formrelay.store.queries.field_states import SentRecord
from formrelay.store.queries.revisions import NO_ORIGINAL, Original
from formrelay.store.queries.submissions import StoredSubmission

_MOST_NAMED = 50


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

    @property
    def filled(self) -> Filled:
        return Filled(self.version.form, self.record.answers)

    def as_sent(self, answers: Answers) -> SentRecord:
        return SentRecord(self.record.instance_id, self.version.version, answers, self.record.digest, self.fingerprint)


class Outcome(Struct, frozen=True):
    """What a submission's answers become, before it is stored."""

    form_version: int
    answers: Answers
    overridden: Sequence[str] = ()  # where a change by the office gave way


def may_edit(caller: Caller, submission: StoredSubmission) -> bool:
    return caller.scope != "submit" or caller.token_id == submission.token_id


def check_may_edit(caller: Caller, submission: StoredSubmission) -> None:
    if not may_edit(caller, submission):
        raise Forbidden("A submit token can edit only the submissions that came through it.")


def as_new(
    caller: Caller, version: FormVersion, record: Record, fingerprint: bytes, original: Original
) -> NewSubmission:
    return NewSubmission(
        caller,
        version,
        record.answers,
        [upload.id for upload in record.uploads],
        record.key,
        {} if record.key is None else {record.key: fingerprint},
        record.completed,
        record.submitted_at,
        record.by,
        record.instance_id,
        original,
    )


def begin(tx: Transaction, incoming: IncomingRecord) -> tuple[StoredSubmission, Revision]:
    new = as_new(incoming.caller, incoming.version, incoming.record, incoming.fingerprint, incoming.original)
    return history.begin(tx, new, incoming.now)


def filled(tx: Transaction, form_id: int, each: SentRecord | Revision | Outcome) -> Filled:
    return Filled(forms.definition(tx, form_id, each.form_version), each.answers)


def newest_revision(tx: Transaction, submission: StoredSubmission) -> Revision:
    return revisions.get(tx, submission.respondent_id, submission.revision)


def last_sent(tx: Transaction, submission: StoredSubmission) -> SentRecord:
    """The newest record that the field has sent of a submission, with the files that have come for it."""
    return field_states.get(tx, submission.respondent_id).newest or _from_revisions(tx, submission)


def _from_revisions(tx: Transaction, submission: StoredSubmission) -> SentRecord:
    """A record is not stored twice. Until a field state is, the last revision that a record made has its answers."""
    sent, previous = SentRecord(submission.instance_id, 0, {}), None
    for number, original_type in field_states.original_types(tx, submission.respondent_id):
        revision = revisions.get(tx, submission.respondent_id, number)
        version, answers = revision.form_version, revision.answers
        if previous and original_type is None:  # by the office, or a file that came late
            answers = fill_in_files(filled(tx, submission.form_id, sent), Filled(revision.form, answers))
            version = sent.form_version
        elif (
            previous and with_status_of(previous.answers, answers) == answers
        ):  # a review, which kept the office's edits
            version, answers = sent.form_version, with_status_of(sent.answers, answers)
        sent, previous = SentRecord(submission.instance_id, version, answers), revision
    return sent


def with_status_of(answers: Answers, other: Answers) -> Answers:
    return {key: value for key, value in (answers | {VALIDATION_STATUS: other.get(VALIDATION_STATUS)}).items() if value}


def with_changes(
    tx: Transaction, form_id: int, current: Revision | Outcome, before: SentRecord, after: SentRecord | Revision
) -> Outcome:
    """The `current` answers, with only what changed from `before` to `after`."""
    answers, overridden = merge(filled(tx, form_id, before), filled(tx, form_id, after), filled(tx, form_id, current))
    earlier = current.overridden if isinstance(current, Outcome) else ()
    return Outcome(after.form_version, answers, list(dict.fromkeys([*earlier, *overridden])))


def revise(
    tx: Transaction,
    incoming: IncomingRecord,
    submission: StoredSubmission,
    outcome: Outcome,
    original: Original = NO_ORIGINAL,
    remarks: Collection[str] = (),
) -> Revision | None:
    """Store an outcome as the next revision, unless there is nothing to say. The caller enqueues its deliveries."""
    current = newest_revision(tx, submission)
    if outcome.answers == current.answers and not remarks:
        return None
    enqueue.for_awaited_submission(tx, submission, incoming.now)
    return history.revise(
        tx,
        incoming.caller,
        current,
        (),
        incoming.now,
        modified_by=incoming.record.by,
        comment=" ".join([*remarks, *_overridden_remark(outcome.overridden)]) or None,
        original=original,
        answers=outcome.answers,
        form=forms.definition(tx, submission.form_id, outcome.form_version),
        form_version=outcome.form_version,
    )


def _overridden_remark(places: Sequence[str]) -> list[str]:
    if not places:
        return []
    more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
    named = ", ".join(places[:_MOST_NAMED]) + more
    return [f"The office and the field both changed {named}. This edit from the field came later, so it stands."]
