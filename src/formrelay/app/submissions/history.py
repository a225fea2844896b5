"""Starting a submission's history and adding to it, whichever way its answers came."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import Conflict, quoted
from formrelay.forms.answers import Answers, Revision
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import files, forms, revisions, submissions
from formrelay.store.queries.revisions import NO_ORIGINAL, Maker, Original
from formrelay.store.queries.submissions import StoredSubmission


class Receipt(Struct, frozen=True):
    id: str
    respondent_id: int
    revision: int
    result: Literal["new", "changed", "known"]


class NewSubmission(Struct, frozen=True):
    caller: Caller
    version: FormVersion
    answers: Answers
    file_ids: Collection[str]
    key: str | None  # as it is shown
    keys: dict[str, bytes]  # all that it takes, each with a fingerprint. None of them may be taken yet
    completed: bool
    submitted_at: int | None
    by: str | None
    instance_id: str | None = None
    original: Original = NO_ORIGINAL
    encoded: bytes | None = None  # the answers, if they have been encoded already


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


def begin(tx: Transaction, new: NewSubmission, now: int) -> tuple[StoredSubmission, Revision]:
    """Store a new submission. The caller enqueues its deliveries."""
    forms.check_exists(tx, new.version.stored)
    [first] = begin_all(tx, [new], now)
    ids = first.respondent_id, first.submission_id, first.form_id
    return StoredSubmission(*ids, 1, new.caller.token_id, new.instance_id, None, False), first


def begin_all(tx: Transaction, new: Sequence[NewSubmission], now: int) -> list[Revision]:
    """Store new submissions of forms that are known to exist, and return their first revisions."""
    envelopes = [
        (
            each.version.stored.id,
            each.key,
            now if each.submitted_at is None else each.submitted_at,
            each.by,
            each.caller.token_id,
            each.instance_id,
        )
        for each in new
    ]
    made, keys = [], []
    for each, envelope, (respondent_id, submission_id) in zip(
        new, envelopes, submissions.add_all(tx, envelopes, now), strict=True
    ):
        version, form_id = each.version, envelope[0]
        first = Revision(
            form=version.form,
            form_id=form_id,
            form_version=version.version,
            respondent_id=respondent_id,
            submission_id=submission_id,
            key=each.key,
            submitted_at=envelope[2],
            by=each.by,
            number=1,
            completed=each.completed,
            answers=each.answers,
        )
        made.append((first, each.original, _maker(each.caller), each.encoded))
        for key, fingerprint in each.keys.items():
            keys.append((form_id, key, respondent_id, fingerprint))
        if each.file_ids or each.original.original_file:
            _add_files(tx, first, each.file_ids, each.original)
    submissions.add_keys(tx, keys)
    revisions.add_all(tx, made, now)
    return [each[0] for each in made]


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
    revisions.add(tx, revision, original, now, _maker(caller))
    _add_files(tx, revision, file_ids, original)
    return revision


def _maker(caller: Caller) -> Maker:
    """A phone is not the admin who set it up."""
    return caller.member_id if caller.token_id is None else None, caller.token_id, caller.source_id


def _add_files(tx: Transaction, revision: Revision, file_ids: Iterable[str], original: Original) -> None:
    files.add(tx, revision.form_id, revision.respondent_id, filter(None, (*file_ids, original.original_file)))
