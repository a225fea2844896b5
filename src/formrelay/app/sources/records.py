"""Stores one record of a source: as a new submission, an adopted one, or an edit.

The tool's record is the newest by definition, so no order has to be worked out from instance ids. Those ids are still
remembered as the other ways in remember them, so that a late copy that comes by one of those changes nothing.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.submissions import field_edits, history
from formrelay.app.submissions.field_edits import IncomingRecord, filled
from formrelay.app.submissions.history import Receipt
from formrelay.base.errors import Conflict, quoted
from formrelay.delivery import enqueue
from formrelay.formats.merging import Filled
from formrelay.formats.record import Record, reuse_stored_files
from formrelay.forms.answers import Answers, File, files_in, in_form_order
from formrelay.forms.model import Form
from formrelay.forms.uploads import Upload
from formrelay.sources.interface import Parsed, Tool
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import field_states, files, revisions, submissions
from formrelay.store.queries.field_states import FieldState, SentRecord
from formrelay.store.queries.origins import Origin
from formrelay.store.queries.submissions import StoredSubmission


class Pulled(Struct, frozen=True):
    tool: Tool
    origin: Origin  # as it was before this round
    parsed: Parsed
    drops_files: bool  # a stored file that the tool has deleted leaves the answers


def with_fetched_files(record: Record, form: Form, fetched: Mapping[str, Upload | None]) -> Record:
    """A record that holds the files which it linked. None stands for one that the tool turned out not to have."""
    named: dict[str, Upload] = {}
    for file in files_in(form, record.answers) if fetched else ():
        if file.get("url") in fetched and (upload := fetched[file.pop("url")]):
            named[upload.id] = upload
            _become(file, {**upload.as_answer(), "name": file["name"]})
    unnamed = tuple(upload for upload in fetched.values() if upload and upload.id not in named)
    return replace(record, uploads=tuple(named.values()), unnamed_files=unnamed)


def accept_pulled(pulled: Pulled, tx: Transaction, incoming: IncomingRecord) -> Receipt:
    origin, record = pulled.origin, incoming.record
    keys = {origin.key, *pulled.parsed.other_keys}
    if origin.state == "deleted":  # the tool has restored it, and its keys pass to a new submission
        for key in keys:
            submissions.remove_key(tx, incoming.form_id, key)
        submission = None
    elif origin.respondent_id is not None:
        submission = submissions.get(tx, origin.respondent_id)
    else:
        submission = _to_adopt(tx, pulled, incoming)
    if submission is None:
        submission, first = field_edits.begin(tx, incoming)
        field_states.add(tx, submission.respondent_id, FieldState(replaces=_link(record)), record.digest)
        enqueue.for_new_submissions(tx, [first], incoming.now)
        receipt, held = history.receipt(first, "new"), record.uploads
        free_keys = keys - {origin.key}
    elif submission.deleted:
        return history.known(submission)
    else:
        receipt, held = _update(tx, pulled, incoming, submission)
        free_keys = {key for key in keys if submissions.find_key(tx, incoming.form_id, key) is None}
    for key in free_keys:
        submissions.add_key(tx, submission, key, incoming.fingerprint)
    _keep_other_files(tx, submission, [*(each for each in record.uploads if each not in held), *record.unnamed_files])
    return receipt


def _to_adopt(tx: Transaction, pulled: Pulled, incoming: IncomingRecord) -> StoredSubmission | None:
    """The submission that the record became when it came in another way, if it did."""
    key = pulled.origin.key
    if pulled.tool.has_unique_keys:
        found = [
            each for name in (key, *pulled.parsed.other_keys) if (each := history.by_key(tx, incoming.form_id, name))
        ]
        return min(found, key=lambda each: each.deleted, default=None)
    submission = history.by_key(tx, incoming.form_id, key)
    if submission and not submission.deleted:
        _, began_as = field_states.original_types(tx, submission.respondent_id)[0]
        if submission.instance_id is None or began_as != incoming.original.original_type:
            raise Conflict(f"{quoted(key)} is the key of a submission that did not come from {pulled.tool.title}.")
    return submission


def _link(record: Record) -> dict[str, str | None]:
    return {record.instance_id: record.deprecated_id} if record.instance_id else {}


def _update(
    tx: Transaction, pulled: Pulled, incoming: IncomingRecord, submission: StoredSubmission
) -> tuple[Receipt, tuple[Upload, ...]]:
    """Apply what changed since the last record. Also gives the fetched files whose content the submission now holds."""
    record, respondent_id, review = incoming.record, submission.respondent_id, pulled.tool.review_question.key
    state, last = field_states.get(tx, respondent_id), field_edits.last_sent(tx, submission)
    before = filled(tx, incoming.form_id, last)
    has_same_answers = incoming.fingerprint == (last.fingerprint or _first_fingerprint(tx, pulled, incoming, last))
    # The same answers are not read again: with another version of the form they would look like changes.
    after = _with_files_and_review(before, incoming.filled, review) if has_same_answers else incoming.filled
    sent = incoming.as_sent(_with_stored_files(after, before, drops_files=pulled.drops_files))
    if has_same_answers:
        sent = replace(sent, form_version=last.form_version)
    sent_files = files_in(cast(Form, after.level), sent.answers)
    named = {file.get("id") for file in sent_files}
    files.add(tx, incoming.form_id, respondent_id, (upload.id for upload in record.uploads if upload.id in named))
    field_states.put(tx, respondent_id, FieldState(sent, state.replaces | _link(record)))
    submissions.set_instance_id(tx, respondent_id, record.instance_id)
    digests = {file.get("digest") for file in sent_files}
    held = tuple(upload for upload in record.uploads if upload.digest in digests)

    current = field_edits.newest_revision(tx, submission)
    outcome = field_edits.with_changes(tx, incoming.form_id, current, last, sent)
    is_reviewed = sent.answers.get(review) != last.answers.get(review)
    if (
        has_same_answers
        and not is_reviewed
        and _only_moved(files_in(cast(Form, before.level), last.answers), sent_files)
    ):
        # Receivers already have links to these files, so that formrelay now holds them is no news.
        if outcome.form_version == current.form_version and outcome.answers != current.answers:
            revisions.replace_answers(tx, respondent_id, current.number, outcome.answers)
        return history.known(submission), held
    by = pulled.parsed.editor if not has_same_answers else pulled.parsed.reviewer if is_reviewed else None
    incoming = replace(incoming, record=replace(record, by=by))
    if (revision := field_edits.revise(tx, incoming, submission, outcome, incoming.original)) is None:
        return history.known(submission), held
    enqueue.for_revision(tx, revision, incoming.now)
    return history.receipt(revision, "changed"), held


def _first_fingerprint(tx: Transaction, pulled: Pulled, incoming: IncomingRecord, last: SentRecord) -> bytes | None:
    """Of a record that has not been edited here: the fingerprint that its newest key came with."""
    if incoming.record.instance_id is None:
        key = pulled.origin.key
    elif incoming.record.instance_id == last.instance_id:
        key = pulled.parsed.other_keys[0]
    else:
        return None
    known = submissions.find_key(tx, incoming.form_id, key)
    return known.fingerprint if known else None


def _with_files_and_review(stored: Filled, arrived: Filled, review: str) -> Filled:
    answers = copy.deepcopy(stored.answers)
    by_name: defaultdict[str, deque[File]] = defaultdict(deque)
    for file in _files(arrived):
        by_name[file["name"]].append(file)
    for file in _files(Filled(stored.level, answers)):
        if by_name[file["name"]]:
            _become(file, by_name[file["name"]].popleft())
    answers.pop(review, None)
    if review in arrived.answers:
        answers[review] = arrived.answers[review]
    return Filled(stored.level, {key: answers[key] for key in in_form_order(answers, stored.level.question_positions)})


def _with_stored_files(record: Filled, stored: Filled, *, drops_files: bool) -> Answers:
    """A record's answers, with the stored files that it only links or names. Tools delete files just to free space."""
    record = Filled(record.level, copy.deepcopy(record.answers))
    held = {file["name"] for file in _files(stored) if "id" in file}
    lacking = {file["name"] for file in _files(record) if not {"id", "url"} & file.keys()} if drops_files else set()
    for file in _files(record):
        if file["name"] in held:
            file.pop("url", None)
    answers = reuse_stored_files(record, stored)
    for file in _files(Filled(record.level, answers := copy.deepcopy(answers))):
        if file["name"] in lacking:
            _become(file, File(name=file["name"], type=file["type"], size=None))
    return answers


def _only_moved(before: Sequence[File], after: Sequence[File]) -> bool:
    return all(
        old == new or ("url" in old and ("id" in new or "url" in new)) for old, new in zip(before, after, strict=True)
    )


def _keep_other_files(tx: Transaction, submission: StoredSubmission, uploads: Sequence[Upload]) -> None:
    """Keep the files that no answer names, such as an audit log, beside the original."""
    if uploads:
        kept = {(file["name"], file["digest"]) for file in files.unnamed(tx, submission.respondent_id)}
        for upload in {(each.name, each.digest): each for each in uploads}.values():
            if (upload.name, upload.digest) not in kept:
                files.add_unnamed(tx, submission.form_id, submission.respondent_id, upload.as_answer())


def _files(filled: Filled) -> list[File]:
    return files_in(cast(Form, filled.level), filled.answers)


def _become(file: File, other: File) -> None:
    members = cast(dict[str, Any], file)
    members.clear()
    members.update(other)
