"""Takes in submissions in formrelay's own JSON, which are checked strictly."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from formrelay.app.access import Caller, find_form
from formrelay.app.forms.former_names import version_answered
from formrelay.app.forms.lookups import find_object
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.app.submissions.exported_rows import check_unchanged, exported_from
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.json_body import Body, decode_body
from formrelay.base import exact_json
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, quoted
from formrelay.base.exact_json import optional_text
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.forms.answers import Answers
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.submission import ROW_MEMBERS, Submission, read_submission
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import forms, submissions
from formrelay.store.queries.revisions import LARGE_BYTES, NO_ORIGINAL, Original
from formrelay.store.queries.submissions import StoredSubmission

_MANY_PARTS = 100


class Prepared(Struct, frozen=True):
    accept: Callable[[Transaction], Receipt]
    uploads: Collection[Upload] = ()  # to be stored first
    slow: bool = False
    size: int = 0  # of its answers, which can be far more than that of what was sent

    async def write(self, store: Store, owner_id: int) -> Receipt:
        """Store one prepared submission in a transaction of its own. A batch writes many in one."""
        return await write_with_files(store, owner_id, self.uploads, self.accept, slow=self.slow)


class _Checked(Struct, frozen=True):
    version: FormVersion
    submission: Submission
    fingerprint: bytes
    answers: Answers
    uploads: dict[str, Upload]
    size: int
    instance_id: str | None
    original: Original
    by_hand: bool


def check_size(answers: Answers, limits: Limits) -> int:
    size = len(exact_json.encode(answers))
    limits.check("answers_bytes", size, "The size of the answers")
    return size


def _row_key(key: str) -> str:
    """Marks a key as one that came with a row of an export, and not with the record itself."""
    return f"row\n{key}"


def _earlier(
    tx: Transaction, form_id: int, key: str | None, fingerprint: bytes, instance_id: str | None
) -> StoredSubmission | None:
    """The submission that this one repeats. An export's row also repeats the record that it was made from."""
    if not (key and instance_id):
        return history.by_key(tx, form_id, key, fingerprint)
    earlier, row = history.by_key(tx, form_id, key), submissions.find_key(tx, form_id, _row_key(key))
    if earlier is None or (row.fingerprint == fingerprint if row else earlier.instance_id == instance_id):
        return earlier
    raise Conflict(
        f"The submission {quoted(key)} is stored with other answers, and an export does not replace them. "
        "Edit the stored one, or send the tool's own record."
    )


class Intake:
    def __init__(self, store: Store, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._clock = clock
        self._limits = limits

    async def submit(
        self, caller: Caller, form_name: str, body: Body, parts: Sequence[Upload] = (), *, by_hand: bool = False
    ) -> Receipt:
        """A submission that a person types in, `by_hand`, may have the key of a deleted one."""
        prepared = await self.prepare(caller, form_name, body, parts, by_hand=by_hand)
        return await prepared.write(self._store, caller.owner_id)

    async def prepare(
        self,
        caller: Caller,
        form_name: str,
        body: Body,
        parts: Sequence[Upload],
        *,
        is_row: bool = False,
        by_hand: bool = False,
    ) -> Prepared:
        """Check a submission without storing it, so that a batch can store many in one transaction."""
        slow = len(body) > LARGE_BYTES or len(parts) > _MANY_PARTS
        checked = await self._store.database.read(
            partial(self._check, caller, form_name, body, parts, is_row, by_hand), slow=slow
        )
        if isinstance(checked, Receipt):
            return Prepared(lambda tx: checked)
        return Prepared(partial(self._accept, caller, checked), checked.uploads.values(), slow, checked.size)

    def _check(
        self,
        caller: Caller,
        form_name: str,
        body: Body,
        parts: Sequence[Upload],
        is_row: bool,
        by_hand: bool,
        tx: Transaction,
    ) -> _Checked | Receipt:
        stored = find_form(tx, caller, form_name)
        document = decode_body(body, self._limits)
        submission = read_submission(document, is_row=is_row)
        instance_id, tool, submission_id = (optional_text(document.pop(name, None), name) for name in ROW_MEMBERS)
        fingerprint = b"" if submission.key is None else self._fingerprint(document, parts)
        exported = exported_from(tx, stored, submission_id)
        key = history.key_for_reuse(tx, stored.id, submission.key) if by_hand else submission.key
        # Before the answers are checked: a retry must succeed even if the form or a data model has changed since.
        if earlier := None if exported else _earlier(tx, stored.id, key, fingerprint, instance_id):
            return history.known(earlier)
        number = submission.form_version
        if number is None:
            number = version_answered(tx, stored, submission.answers)
        if not 1 <= number <= stored.version:
            raise BadContent(f"form_version: the form has no version {number}. Its newest is {stored.version}.")
        form = forms.definition(tx, stored.id, number)
        checker = AnswerChecker(form, partial(find_object, tx), parts, limits=self._limits, is_row=is_row)
        answers = checker.check(submission.answers, completed=submission.completed)
        if exported:
            check_unchanged(tx, exported, form, answers)
            return history.known(exported)
        size = check_size(answers, self._limits)
        # With an original, the submission counts as Kobo's, so that Kobo's own records can edit it later.
        original = Original("application/json", original=exact_json.encode(document)) if tool == "kobo" else NO_ORIGINAL
        version = FormVersion(stored, number, form)
        return _Checked(
            version, submission, fingerprint, answers, checker.uploads, size, instance_id, original, by_hand
        )

    def _fingerprint(self, document: Any, parts: Sequence[Upload]) -> bytes:
        sent = [document, sorted((part.name, part.digest) for part in parts)]
        return self._store.keys.fingerprint(exact_json.digest(sent).encode())

    def _accept(self, caller: Caller, checked: _Checked, tx: Transaction) -> Receipt:
        submission, form_id, now = checked.submission, checked.version.stored.id, self._clock.now()
        key = history.key_for_reuse(tx, form_id, submission.key) if checked.by_hand else submission.key
        if earlier := _earlier(tx, form_id, key, checked.fingerprint, checked.instance_id):
            return history.known(earlier)
        stored, revision = history.begin(
            tx,
            caller,
            checked.version,
            checked.answers,
            checked.uploads,
            now,
            key=submission.key,
            fingerprint=checked.fingerprint,
            completed=submission.completed,
            submitted_at=submission.submitted_at,
            by=submission.by,
            instance_id=checked.instance_id,
            original=checked.original,
            looked_up_as=key,
        )
        if checked.instance_id and submission.key:
            submissions.add_key(tx, stored, _row_key(submission.key), checked.fingerprint)
            # An edited row is keyed by its first instance id, and its next edit names the newest one.
            if checked.original == NO_ORIGINAL and not history.by_key(tx, stored.form_id, checked.instance_id):
                submissions.add_key(tx, stored, checked.instance_id, checked.fingerprint)
        enqueue.for_new_submission(tx, revision, now)
        return history.receipt(revision, "new")
