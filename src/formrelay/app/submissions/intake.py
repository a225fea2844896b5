"""Takes in submissions in formrelay's own JSON, which are checked strictly."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, look_up_form
from formrelay.app.forms.former_names import version_answered
from formrelay.app.forms.lookups import find_object
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.app.submissions.accepting import Accepting, Prepared
from formrelay.app.submissions.exported_rows import check_unchanged, exported_from
from formrelay.app.submissions.history import NewSubmission, Receipt
from formrelay.app.submissions.json_body import Body, decode_body
from formrelay.base import exact_json
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, FormrelayError, quoted
from formrelay.base.exact_json import optional_text
from formrelay.base.limits import Limits
from formrelay.delivery import enqueue
from formrelay.forms.answers import Answers
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.submission import ROW_MEMBERS, Submission, read_submission
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms, submissions
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.revisions import LARGE_BYTES, NO_ORIGINAL, Original
from formrelay.store.queries.submissions import StoredSubmission

_MANY_PARTS = 100


def encode_answers(answers: Answers, limits: Limits) -> bytes:
    """The answers as they are stored, unless they are over the limit."""
    encoded = exact_json.encode(answers)
    limits.check("answers_bytes", len(encoded), "The size of the answers")
    return encoded


def _row_key(key: str) -> str:
    """Marks a key as one that came with a row of an export, and not with the record itself."""
    return f"row\n{key}"


class _Identity(Struct, frozen=True):
    """What tells whether a submission has come before."""

    form_id: int
    key: str | None
    fingerprint: bytes
    instance_id: str | None  # of the record that a row of an export was made from
    by_hand: bool

    def own_key(self, tx: Transaction) -> str | None:
        return history.key_for_reuse(tx, self.form_id, self.key) if self.by_hand else self.key

    def keys(self, *, is_kobos: bool) -> dict[str, bytes]:
        """The keys that it takes if they are all free."""
        keys = [] if self.key is None else [self.key]
        if self.key and self.instance_id:
            # An edited row is keyed by its first instance id, and its next edit names the newest one.
            keys += [_row_key(self.key), *([] if is_kobos else [self.instance_id])]
        return dict.fromkeys(keys, self.fingerprint)

    def earlier(self, tx: Transaction) -> StoredSubmission | None:
        """The submission that this one repeats. An export's row also repeats the record that it was made from."""
        key = self.own_key(tx)
        if not (key and self.instance_id):
            return history.by_key(tx, self.form_id, key, self.fingerprint)
        earlier, row = history.by_key(tx, self.form_id, key), submissions.find_key(tx, self.form_id, _row_key(key))
        if earlier is None or (row.fingerprint == self.fingerprint if row else earlier.instance_id == self.instance_id):
            return earlier
        raise Conflict(
            f"The submission {quoted(key)} is stored with other answers, and an export does not replace them. "
            "Edit the stored one, or send the tool's own record."
        )


class Intake:
    def __init__(self, store: Store, accepting: Accepting, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._accepting = accepting
        self._clock = clock
        self._limits = limits

    async def submit(
        self, caller: Caller, form_name: str, body: Body, parts: Sequence[Upload] = (), *, by_hand: bool = False
    ) -> Receipt:
        """A submission that a person types in, `by_hand`, may have the key of a deleted one."""
        form = await look_up_form(self._store.database, caller, form_name)
        return await self._accepting.accept(
            caller.owner_id, await self.prepare(caller, form, body, parts, by_hand=by_hand)
        )

    async def prepare(
        self,
        caller: Caller,
        form: StoredForm,
        body: Body,
        parts: Sequence[Upload],
        *,
        is_row: bool = False,
        by_hand: bool = False,
        to_store: bool = True,
    ) -> Prepared:
        """Check a submission without storing it. Unless it is `to_store`, its key is checked now too."""
        slow = len(body) > LARGE_BYTES or len(parts) > _MANY_PARTS
        check = partial(self._check, caller, form, body, parts, is_row, by_hand, to_store, slow)
        return await self._store.database.read_if_needed(check, slow=slow)

    def _check(
        self,
        caller: Caller,
        stored: StoredForm,
        body: Body,
        parts: Sequence[Upload],
        is_row: bool,
        by_hand: bool,
        to_store: bool,
        slow: bool,
        tx: Transaction,
    ) -> Prepared:
        document = decode_body(body, self._limits)
        submission = read_submission(document, is_row=is_row)
        instance_id = tool = exported = None
        if is_row:
            instance_id, tool, submission_id = [optional_text(document.pop(name, None), name) for name in ROW_MEMBERS]
            exported = exported_from(tx, stored, submission_id)
        fingerprint = b"" if submission.key is None else self._fingerprint(document, parts)
        identity = _Identity(stored.id, submission.key, fingerprint, instance_id, by_hand)
        # A retry must succeed even if the form or a data model has changed since, and must not store its files again.
        # For most submissions it is enough that the change which stores them looks for their key.
        if (slow or parts or not to_store) and not exported and (earlier := identity.earlier(tx)):
            return _known(earlier)
        try:
            version, answers, uploads = self._answers(tx, stored, submission, parts, is_row)
            if exported:
                check_unchanged(tx, exported, version.form, answers)
                return _known(exported)
            encoded = encode_answers(answers, self._limits)
        except FormrelayError:
            if not exported and (earlier := identity.earlier(tx)):
                return _known(earlier)
            raise
        # With an original, the submission counts as Kobo's, so that Kobo's own records can edit it later.
        original = Original("application/json", original=exact_json.encode(document)) if tool == "kobo" else NO_ORIGINAL
        new = NewSubmission(
            caller,
            version,
            answers,
            uploads.keys(),
            submission.key,
            identity.keys(is_kobos=tool == "kobo"),
            submission.completed,
            submission.submitted_at,
            submission.by,
            instance_id,
            original,
            encoded,
        )
        return Prepared(
            partial(self._accept, identity, new), uploads.values(), slow, len(encoded), None if by_hand else new
        )

    def _answers(
        self, tx: Transaction, stored: StoredForm, submission: Submission, parts: Sequence[Upload], is_row: bool
    ) -> tuple[FormVersion, Answers, dict[str, Upload]]:
        number = submission.form_version
        if number is None:
            number = version_answered(tx, stored, submission.answers)
        if not 1 <= number <= stored.version:
            raise BadContent(f"form_version: the form has no version {number}. Its newest is {stored.version}.")
        form = forms.definition(tx, stored.id, number)
        checker = AnswerChecker(form, partial(find_object, tx), parts, limits=self._limits, is_row=is_row)
        answers = checker.check(submission.answers, completed=submission.completed)
        return FormVersion(stored, number, form), answers, checker.uploads

    def _fingerprint(self, document: Any, parts: Sequence[Upload]) -> bytes:
        sent = [document, sorted([(part.name, part.digest) for part in parts])]
        return self._store.keys.fingerprint(exact_json.digest(sent).encode())

    def _accept(self, identity: _Identity, new: NewSubmission, tx: Transaction) -> Receipt:
        if earlier := identity.earlier(tx):
            return history.known(earlier)
        own, now = identity.own_key(tx), self._clock.now()
        wanted = {own if own and key == identity.key else key: each for key, each in new.keys.items()}
        # Another submission may have the row's instance id.
        free = {key: each for key, each in wanted.items() if not submissions.find_key(tx, identity.form_id, key)}
        _, first = history.begin(tx, replace(new, keys=free), now)
        enqueue.for_new_submissions(tx, [first], now)
        return history.receipt(first, "new")


def _known(submission: StoredSubmission) -> Prepared:
    return Prepared(lambda tx: history.known(submission))
