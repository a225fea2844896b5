"""Starting a submission's history and adding to it, whichever way its answers came."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import Conflict, quoted
from formrelay.forms.answers import Answers, Revision
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import files, forms, revisions, submissions
from formrelay.store.queries.revisions import NO_ORIGINAL, Original
from formrelay.store.queries.submissions import StoredSubmission


class Receipt(Struct, frozen=True):
    id: str
    respondent_id: int
    revision: int
    result: Literal["new", "changed", "known"]


def receipt(revision: Revision, result: Literal["new", "changed"]) -> Receipt:
    return Receipt(revision.submission_id, revision.respondent_id, revision.number, result)


def known(submission: StoredSubmission) -> Receipt:
    return Receipt(submission.submission_id, submission.respondent_id, submission.revision, "known")


def by_key(tx: Transaction, form_id: int, key: str | None, fingerprint: bytes | None = None) -> StoredSubmission | None:
    """The submission that has taken a key. Given a `fingerprint`, the key must have come with that content."""
    taken = None if key is None else submissions.find_key(tx, form_id, key)
    if key is None or taken is None:
        return None
    if fingerprint is not None and fingerprint != taken.fingerprint:
        raise Conflict(
            f"The key {quoted(key)} is taken by a submission with other content. "
            "Give this one a key of its own, or edit the stored one."
        )
    return submissions.get(tx, taken.respondent_id)


def key_for_reuse(tx: Transaction, form_id: int, key: str | None) -> str | None:
    """The key under which a person's submission is looked up. It differs if `key` belongs to a deleted one.

    The deleted one keeps its key, so that a phone or a program that sends it again neither brings it back nor edits
    the person's.
    """
    while (earlier := by_key(tx, form_id, key)) and earlier.deleted:
        key = f"after\n{earlier.respondent_id}"
    return key


def begin(
    tx: Transaction,
    caller: Caller,
    version: FormVersion,
    answers: Answers,
    file_ids: Iterable[str],
    now: int,
    *,
    key: str | None,
    fingerprint: bytes,
    completed: bool,
    submitted_at: int | None,
    by: str | None,
    instance_id: str | None = None,
    original: Original = NO_ORIGINAL,
    looked_up_as: str | None = None,
) -> tuple[StoredSubmission, Revision]:
    """Store a new submission. The caller enqueues its deliveries."""
    form_id, submitted_at = version.stored.id, now if submitted_at is None else submitted_at
    forms.check_exists(tx, version.stored)
    submission = submissions.add(tx, form_id, key, submitted_at, by, caller.token_id, instance_id, now)
    if key is not None:
        submissions.add_key(tx, submission, looked_up_as or key, fingerprint)
    revision = Revision(
        form=version.form,
        form_id=form_id,
        form_version=version.version,
        respondent_id=submission.respondent_id,
        submission_id=submission.submission_id,
        key=key,
        submitted_at=submitted_at,
        by=by,
        number=1,
        completed=completed,
        answers=answers,
    )
    _store(tx, caller, revision, file_ids, original, now)
    return submission, revision


def revise(
    tx: Transaction,
    caller: Caller,
    current: Revision,
    file_ids: Iterable[str],
    now: int,
    *,
    modified_by: str | None,
    comment: str | None = None,
    original: Original = NO_ORIGINAL,
    **changes: Any,
) -> Revision:
    """Store the next revision, which is `current` with `changes`. The caller enqueues its deliveries."""
    revision = replace(
        current,
        number=revisions.next_number(tx, current),
        modified_at=now,
        modified_by=modified_by,
        comment=comment,
        **changes,
    )
    _store(tx, caller, revision, file_ids, original, now)
    return revision


def _store(
    tx: Transaction, caller: Caller, revision: Revision, file_ids: Iterable[str], original: Original, now: int
) -> None:
    member_id = caller.member_id if caller.token_id is None else None  # a phone is not the admin who set it up
    revisions.add(tx, revision, original, now, member_id, caller.token_id)
    files.add(tx, revision.form_id, revision.respondent_id, filter(None, (*file_ids, original.original_file)))
