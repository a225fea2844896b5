"""Recognises a row of an exported workbook that comes back to the form that it was exported from."""

from typing import Any

from formrelay.base.errors import Conflict, quoted
from formrelay.formats.spreadsheets.export import joined_keys
from formrelay.forms.answers import Answers, choice_key
from formrelay.forms.model import Form, Question, question_at
from formrelay.forms.values import as_temporal
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import revisions, submissions
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.submissions import StoredSubmission

_Values = dict[tuple[str | int, ...], Any]


def exported_from(tx: Transaction, stored: StoredForm, submission_id: str | None) -> StoredSubmission | None:
    found = submissions.by_id(tx, stored.owner_id, submission_id) if submission_id else None
    return found if found and found.form_id == stored.id else None


def check_unchanged(tx: Transaction, submission: StoredSubmission, form: Form, answers: Answers) -> None:
    """Refuse a row whose answers are not the stored ones, so that a change to it is never dropped silently."""
    if submission.deleted:
        return
    newest = revisions.get(tx, submission.respondent_id, submission.revision)
    stored, given = comparable_values(newest.form, newest.answers), comparable_values(form, answers)
    # A question that only one of the two versions has is spelled differently on each side.
    unshared = newest.form.by_stable_key.keys() ^ form.by_stable_key.keys()
    for path in stored.keys() | given.keys():
        is_comparable = not unshared or (path in stored and path in given) or _is_shared(path, newest.form, form)
        if is_comparable and stored.get(path) != given.get(path):
            raise Conflict(
                f"Submission no. {submission.respondent_id} is stored with another answer to "
                f"{quoted('.'.join(map(str, path)))}, and an export does not replace it. Edit the stored one."
            )


def _is_shared(path: tuple[str | int, ...], *versions: Form) -> bool:
    key = path[1 + max((at for at, step in enumerate(path) if isinstance(step, int)), default=-1)]
    return all(key in form.by_stable_key for form in versions)


def comparable_values(level: Form | Question, answers: Answers, above: tuple[str | int, ...] = ()) -> _Values:
    """Each value by its place, without what a workbook loses: files, and the spelling of times and line ends."""
    found: _Values = {}
    for key, value in answers.items():
        question = question_at(level, key)
        path = (*above, question.stable_key)
        match question.type:
            case "REPEAT":
                for number, entry in enumerate(value, 1):
                    found |= comparable_values(question, entry, (*path, number))
            case "LOOKUP":
                found[path] = value["id"]
            case "MULTIPLE_LOOKUP":
                found[path] = joined_keys([each["id"] for each in value])
            case "FILE_UPLOAD":
                pass
            case _:
                _add(found, path, value)
    return found


def _add(found: _Values, path: tuple[str | int, ...], value: Any) -> None:
    if isinstance(value, dict):
        for key, part in value.items():
            _add(found, (*path, key), part)
    elif isinstance(value, list):
        found[path] = joined_keys([choice_key(choice) for choice in value])
        for choice in (each for each in value if isinstance(each, dict)):
            _add(found, path, choice)
    else:
        text = str(value).strip().replace("\r\n", "\n")
        is_time = ":" in text or len(text) in (8, 10)
        found[path] = (is_time and (as_temporal(text, "datetime") or as_temporal(text, "time"))) or text
