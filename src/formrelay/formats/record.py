"""One record of a field tool, read against a form."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from formrelay.base import exact_json
from formrelay.formats.entries import pair_entries
from formrelay.formats.merging import Filled
from formrelay.forms.answers import Answers, File, each_answer
from formrelay.forms.model import question_at
from formrelay.forms.uploads import Upload


class Record(Struct, frozen=True):
    answers: Answers  # in form order, with undeclared answers last
    uploads: tuple[Upload, ...] = ()  # the files that `answers` refers to by id; they have to be stored
    key: str | None = None
    instance_id: str | None = None
    deprecated_id: str | None = None
    by: str | None = None
    submitted_at: int | None = None
    reviewer: str | None = None  # who set its review state
    completed: bool = True
    # Files that came but that no file question names, such as an audit log. They belong with the original.
    unnamed_files: tuple[Upload, ...] = ()
    sent_digest: str | None = None  # of the answers as the tool wrote them, before they met a form
    digest: str | None = None  # of all in a Kobo record that an edit can change, for a client to compare with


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


def reuse_stored_files(record: Filled, stored: Filled) -> Answers:
    """A record's answers, with the `stored` files that it names but did not bring, or brought again.

    Other content under a stored name wins.
    """
    by_content = {(file["name"], file["digest"]): file for file in _files(stored) if "digest" in file}

    def reused(file: File, namesake: File) -> File:
        return by_content.get((file["name"], file.get("digest", "")), file) if _has_content(file) else namesake

    return _replace_files(record, stored, reused)


def fill_in_files(stored: Filled, arrived: Filled, *, replacing: bool = False) -> Answers:
    """The `stored` answers, with the files that have `arrived` where they name them but lack them.

    With `replacing`, those also take the place of stored files of the same name and other content.
    """
    held = {(file["name"], file.get("digest")) for file in _files(stored)}
    used = set()

    def filled(file: File, namesake: File) -> File:
        if "id" not in file:
            return file if "url" in file else namesake
        # Answers that name one file share it, until a further piece brings another of that name.
        shared = file["id"] in used
        used.add(file["id"])
        is_new = "id" in namesake and (namesake["name"], namesake.get("digest")) not in held
        return namesake if is_new and (replacing or shared) else file

    return _replace_files(stored, arrived, filled)


def _has_content(file: File) -> bool:
    return "id" in file or "url" in file


def _files(filled: Filled) -> list[File]:
    return [file for question, value in each_answer(*filled) if question.type == "FILE_UPLOAD" for file in value]


def _replace_files(filled: Filled, other: Filled, change: Callable[[File, File], File]) -> Answers:
    """Change each file for which `other` has content under the same name: in the same answer, or else anywhere."""
    by_name = {file["name"]: file for file in _files(other) if _has_content(file)}

    def replaced(own: Filled, twin: Filled) -> Answers:
        changed = dict(own.answers)
        for key, value in own.answers.items():
            question, twin_question = question_at(own.level, key), question_at(twin.level, key)
            twins = twin.answers.get(key, []) if twin_question.type == question.type else []
            if question.type == "FILE_UPLOAD":
                here = {file["name"]: file for file in twins if _has_content(file)}
                changed[key] = [
                    change(file, here.get(name, by_name[name])) if (name := file["name"]) in by_name else file
                    for file in value
                ]
            elif question.type == "REPEAT":
                pairs = pair_entries(twin_question, twins, value)
                changed[key] = [
                    replaced(Filled(question, entry), Filled(twin_question, twins[pairs[at]] if at in pairs else {}))
                    for at, entry in enumerate(value)
                ]
        return changed

    return replaced(filled, other) if by_name else filled.answers
