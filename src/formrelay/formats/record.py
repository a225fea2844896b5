"""One record of a field tool, read against a form."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base import exact_json
from formrelay.forms.answers import Answers, File, files_in
from formrelay.forms.model import Form, Question
from formrelay.forms.uploads import Upload


class Record(Struct, frozen=True):
    answers: Answers  # in form order, with undeclared answers last
    uploads: tuple[Upload, ...] = ()  # the files that `answers` refers to by id; they have to be stored
    key: str | None = None
    instance_id: str | None = None
    deprecated_id: str | None = None
    by: str | None = None
    submitted_at: int | None = None
    completed: bool = True
    # Files that came but that no file question names, such as an audit log. They belong with the original.
    unnamed_files: tuple[Upload, ...] = ()
    sent_digest: str | None = None  # of the answers as the tool wrote them, before they met a form


def record_fingerprint(record: Record) -> str:
    """A digest that is equal for records with the same answers, whichever of their files came.

    For XML instances and Kobo records it is also the same whichever version of the form they were read with.
    """
    return record.sent_digest or exact_json.digest(_files_by_name(record.answers))


def _files_by_name(value: Any) -> Any:
    if isinstance(value, list):
        return [_files_by_name(item) for item in value]
    if not isinstance(value, dict):
        return value
    # Only a file has a size that is a number or null: numbers in answers are text.
    if isinstance(value.get("size", ""), int | None) and "name" in value:
        return value["name"]
    return {key: _files_by_name(item) for key, item in value.items()}


def reuse_stored_files(record: Record, form: Form, stored: Iterable[File]) -> Record:
    """Fill in the `stored` files (see `files_in`) that the record names but did not bring, or brought again.

    A piece that adds nothing therefore has the stored answers and no uploads. Other content under a stored name wins.
    """
    held = [file for file in stored if "id" in file]
    by_name = {file["name"]: file for file in held}
    by_content = {(file["name"], file.get("digest")): file for file in held}

    def carried(file: File) -> File:
        if "id" in file:
            return by_content.get((file["name"], file.get("digest")), file)
        return file if "url" in file else by_name.get(file["name"], file)

    answers = _replace_files(form, record.answers, carried)
    named = {file.get("id") for file in files_in(form, answers)}
    return replace(record, answers=answers, uploads=tuple(each for each in record.uploads if each.id in named))


def fill_in_files(
    form: Form, answers: Answers, arrived: Iterable[File], *, replacing: bool = False
) -> tuple[Answers, set[str]]:
    """Put files that have `arrived` where the answers name them but lack them. Also gives the ids of those used.

    With `replacing`, they also take the place of stored files of the same name and other content.
    """
    by_name = {file["name"]: file for file in arrived if "id" in file}
    used = set()

    def filled(file: File) -> File:
        if "url" in file or file["name"] not in by_name:
            return file
        if "id" in file and (not replacing or file.get("digest") == by_name[file["name"]].get("digest")):
            return file
        used.add(by_name[file["name"]]["id"])
        return by_name[file["name"]]

    return _replace_files(form, answers, filled), used


def _replace_files(level: Form | Question, answers: Answers, change: Callable[[File], File]) -> Answers:
    changed = dict(answers)
    for key, value in answers.items():
        if (position := level.question_positions.get(key)) is None:
            continue
        question = level.questions[position]
        if question.type == "FILE_UPLOAD":
            changed[key] = [change(file) for file in value]
        elif question.type == "REPEAT":
            changed[key] = [_replace_files(question, entry, change) for entry in value]
    return changed
