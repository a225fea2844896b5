"""Editing and deleting submissions."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from formrelay.app.access import Caller, find_submission
from formrelay.app.activity import record
from formrelay.app.forms.demands import read_demands
from formrelay.app.forms.lookups import find_object
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.intake import encode_answers
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict, quoted
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.formats.xforms.demands import Demands
from formrelay.forms.answers import Answers, Revision
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.submission import Edit
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import erase, write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import attempts, deliveries, field_states, files, queues, revisions, submissions
from formrelay.store.queries.submissions import StoredSubmission


class _Draft(Struct, frozen=True):
    """The next revision, worked out before its files are stored."""

    base: Revision
    answers: Answers
    completed: bool
    uploads: dict[str, Upload]
    large: bool


class Editing:
    def __init__(self, store: Store, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._clock = clock
        self._limits = limits

    async def demands(self, version: FormVersion) -> Demands:
        return await self._store.database.read(lambda tx: read_demands(tx, version, self._limits), slow=True)

    async def edit(self, caller: Caller, submission_id: str, edit: Edit, parts: Sequence[Upload] = ()) -> Receipt:
        while True:
            draft = await self._store.database.read(partial(self._draft, caller, submission_id, edit, parts), slow=True)
            apply = partial(self._apply, caller, edit, draft)
            uploads = draft.uploads.values()
            if receipt := await write_with_files(self._store, caller.owner_id, uploads, apply, slow=draft.large):
                return receipt

    def _draft(
        self, caller: Caller, submission_id: str, edit: Edit, parts: Sequence[Upload], tx: Transaction
    ) -> _Draft:
        submission = find_submission(tx, caller, submission_id)
        if edit.revision not in (None, submission.revision):
            raise Conflict(
                f"This edit started from revision {edit.revision}, but the newest is {submission.revision}. "
                "Read the submission again, and make the change on that."
            )
        base = revisions.get(tx, submission.respondent_id, submission.revision)
        completed = base.completed if edit.completed is None else edit.completed
        checker = AnswerChecker(base.form, partial(find_object, tx), parts, base.answers, self._limits)
        answers = checker.check(edit.answers, completed=completed, was_completed=base.completed)
        large = len(encode_answers(answers, self._limits)) > revisions.LARGE_BYTES
        return _Draft(base, answers, completed, checker.uploads, large)

    def _apply(self, caller: Caller, edit: Edit, draft: _Draft, tx: Transaction) -> Receipt | None:
        """Store a draft. Returns None if the submission changed meanwhile, and the draft must be made again."""
        base, now = draft.base, self._clock.now()
        submission = find_submission(tx, caller, base.submission_id)
        if revisions.get(tx, submission.respondent_id, submission.revision) != base:
            return None
        if (draft.answers, draft.completed) == (base.answers, base.completed):
            return history.known(submission)
        enqueue.for_awaited_submission(tx, submission, now)
        revision = history.revise(
            tx,
            caller,
            base,
            draft.uploads,
            now,
            modified_by=edit.by,
            comment=edit.comment,
            answers=draft.answers,
            completed=draft.completed,
        )
        enqueue.for_revision(tx, revision, now)
        return history.receipt(revision, "changed")

    async def delete(self, caller: Caller, submission_id: str, by: str | None = None) -> None:
        def delete(tx: Transaction) -> None:
            erase_submission(tx, caller, find_submission(tx, caller, submission_id), by, self._clock.now())

        await erase(self._store, caller.owner_id, delete)


def erase_submission(tx: Transaction, caller: Caller, submission: StoredSubmission, by: str | None, now: int) -> None:
    current = revisions.get(tx, submission.respondent_id, submission.revision)
    where = f"of the form {quoted(current.form.name)}"
    record(tx, caller, now, "deleted", "submission", submission.submission_id, f"No. {current.respondent_id}", where)
    for queue_id in deliveries.discard_data(tx, submission.respondent_id, now):
        queues.set_due(tx, caller.owner_id, queue_id, now)
    revisions.erase(tx, submission.respondent_id)
    field_states.erase(tx, submission.respondent_id)
    attempts.erase_replies(tx, submission.respondent_id)
    files.erase_of_submission(tx, submission.respondent_id)
    submissions.mark_deleted(tx, submission.respondent_id)
    enqueue.for_revision(
        tx, history.revise(tx, caller, current, (), now, modified_by=by, answers={}, by=None, deleted=True), now
    )
