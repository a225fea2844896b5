"""The editor's drafts: like stored answers, but with blanks, ids on entries, and new or removed files."""

import secrets
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.forms.answers import Answers, File
from formrelay.forms.model import Form, Question, question_at
from formrelay.forms.uploads import Upload


class Entry(dict[str, Any]):
    """One entry of a repeat. Its id stays when others are added or removed, so that its chosen files stay with it.

    `origin` is its index in the revision that is being edited, and None if that revision lacks it.
    """

    def __init__(self, entry_id: str, answers: Answers, origin: int | None = None) -> None:
        super().__init__(answers)
        self.id = entry_id
        self.origin = origin

    @classmethod
    def new(cls, answers: Answers, origin: int | None = None) -> "Entry":
        return cls("n" + secrets.token_hex(4), answers, origin)

    @classmethod
    def at(cls, index: int, entry: Answers) -> "Entry":
        """An entry of a draft, which may still be as it is stored."""
        return entry if isinstance(entry, Entry) else cls(str(index + 1), entry, index)


class Copy(dict[str, Any]):
    """A stored file or a looked-up object, as much of it as the page carries."""


class Removed(Struct, frozen=True):
    file: Copy


def tidied(value: Any) -> Any:
    """Gives a draft without its blanks and removed files. An empty entry keeps its place."""
    if isinstance(value, Entry):
        return Entry(value.id, tidied(dict(value)), value.origin)
    if isinstance(value, dict) and not isinstance(value, Copy):
        return {key: kept for key, inner in value.items() if (kept := tidied(inner))}
    if isinstance(value, list):
        return [tidied(item) for item in value if not isinstance(item, Removed)]
    return None if isinstance(value, str) and not value.strip() else value


def has_answers(value: Any) -> bool:
    """Whether a tidied draft holds more than empty entries."""
    if isinstance(value, dict | list):
        return any(map(has_answers, value.values() if isinstance(value, dict) else value))
    return bool(value)


class Sent:
    """Converts a draft to the answers that an edit or a submission takes, and collects their files in `uploads`."""

    def __init__(self) -> None:
        self.uploads: dict[str, Upload] = {}

    def level(self, level: Form | Question, answers: Answers) -> Answers:
        return {key: self.answer(question_at(level, key), value) for key, value in answers.items()}

    def answer(self, question: Question, value: Any) -> Any:
        if not value:
            return None
        match question.type:
            case "REPEAT":
                return [self.level(question, entry) for entry in value]
            case "FILE_UPLOAD":
                return [self._file(file) for file in value]
            case "LOOKUP":
                return value["id"]
            case "MULTIPLE_LOOKUP":
                return [each["id"] for each in value]
        return value

    def _file(self, file: File | Upload) -> Any:
        if not isinstance(file, Upload):
            return {"name": file["name"], "size": file["size"], "url": file.get("id") or file.get("url")}
        # Phones call every photo the same, and one request cannot hold two files of one name.
        path, numbers, name = PurePosixPath(file.name), count(2), file.name
        while name in self.uploads:
            name = f"{path.stem} ({next(numbers)}){path.suffix}"
        self.uploads[name] = replace(file, name=name)
        return name


def is_same(question: Question, one: Any, other: Any) -> bool:
    return bool(Sent().answer(question, one) == Sent().answer(question, other))


def changed(form: Form, stored: Answers, draft: Answers) -> Answers:
    """Gives the top-level answers in which a tidied draft differs, with None for each one that it clears."""
    keys = stored | draft
    return {key: draft.get(key) for key in keys if not is_same(question_at(form, key), stored.get(key), draft.get(key))}
