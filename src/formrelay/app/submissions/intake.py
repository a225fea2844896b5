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
from formrelay.app.submissions.history import Receipt
from formrelay.app.submissions.json_body import Body, decode_body
from formrelay.base import exact_json
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent
from formrelay.base.exact_json import optional_text
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.forms.answers import Answers
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.submission import Submission, read_submission
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import forms
from formrelay.store.queries.revisions import LARGE_BYTES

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


def check_size(answers: Answers, limits: Limits) -> int:
    size = len(exact_json.encode(answers))
    limits.check("answers_bytes", size, "The size of the answers")
    return size


class Intake:
    def __init__(self, store: Store, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._clock = clock
        self._limits = limits

    async def submit(self, caller: Caller, form_name: str, body: Body, parts: Sequence[Upload] = ()) -> Receipt:
        prepared = await self.prepare(caller, form_name, body, parts)
        return await prepared.write(self._store, caller.owner_id)

    async def prepare(
        self, caller: Caller, form_name: str, body: Body, parts: Sequence[Upload], *, is_row: bool = False
    ) -> Prepared:
        """Check a submission without storing it, so that a batch can store many in one transaction."""
        slow = len(body) > LARGE_BYTES or len(parts) > _MANY_PARTS
        checked = await self._store.database.read(
            partial(self._check, caller, form_name, body, parts, is_row), slow=slow
        )
        if isinstance(checked, Receipt):
            return Prepared(lambda tx: checked)
        return Prepared(partial(self._accept, caller, checked), checked.uploads.values(), slow, checked.size)

    def _check(
        self, caller: Caller, form_name: str, body: Body, parts: Sequence[Upload], is_row: bool, tx: Transaction
    ) -> _Checked | Receipt:
        stored = find_form(tx, caller, form_name)
        document = decode_body(body, self._limits)
        submission = read_submission(document, is_row=is_row)
        # An export's row is known if the record that it was made from has come, from a phone or from Kobo.
        if instance_id := optional_text(document.pop("instance_id", None), "instance_id"):
            earlier = history.by_key(tx, stored.id, submission.key)
            if earlier and earlier.instance_id in (instance_id, f"uuid:{instance_id}"):
                return history.known(earlier)
        fingerprint = b"" if submission.key is None else self._fingerprint(document, parts)
        # Before the answers are checked: a retry must succeed even if the form or a data model has changed since.
        if earlier := history.by_key(tx, stored.id, submission.key, fingerprint):
            return history.known(earlier)
        number = submission.form_version
        if number is None:
            number = version_answered(tx, stored, submission.answers)
        if not 1 <= number <= stored.version:
            raise BadContent(f"form_version: the form has no version {number}. Its newest is {stored.version}.")
        form = forms.definition(tx, stored.id, number)
        checker = AnswerChecker(form, partial(find_object, tx), parts, limits=self._limits, is_row=is_row)
        answers = checker.check(submission.answers, completed=submission.completed)
        size = check_size(answers, self._limits)
        return _Checked(FormVersion(stored, number, form), submission, fingerprint, answers, checker.uploads, size)

    def _fingerprint(self, document: Any, parts: Sequence[Upload]) -> bytes:
        sent = [document, sorted((part.name, part.digest) for part in parts)]
        return self._store.keys.fingerprint(exact_json.digest(sent).encode())

    def _accept(self, caller: Caller, checked: _Checked, tx: Transaction) -> Receipt:
        submission, now = checked.submission, self._clock.now()
        if earlier := history.by_key(tx, checked.version.stored.id, submission.key, checked.fingerprint):
            return history.known(earlier)
        _, revision = history.begin(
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
        )
        enqueue.for_new_submission(tx, revision, now)
        return history.receipt(revision, "new")
