"""Answers as they are stored: plain JSON, by question key, with nothing unanswered in it and every number as text.

| question | stored as |
|---|---|
| `PICK_ONE`, `DROPDOWN` | a choice: its key, or `{key: typed text}` |
| `CHECKBOX`, `LISTBOX` | a list of choices, in form order |
| `RANKING` | a list of keys, best first |
| `RATE_SCALE` | `{row: column}`; with no options, the column's key |
| text boxes | text; with options, `{option: text}` |
| `MATRIX` | `{row: {column: cell}}`; a cell is text, `True`, a choice or a list of choices |
| `FILE_UPLOAD` | a list of `File` |
| `LOOKUP`, `MULTIPLE_LOOKUP` | a `LookedUp`; a list of them |
| `REPEAT` | a list of `Answers`; an empty entry keeps its place |

Field data need not fit its form. Any key above may be one that the form lacks, a box may hold any text, a pick-one
may hold a list of choices, and a key that is not a question at its level holds the text of an undeclared answer.
"""

from collections.abc import Collection, Iterator
from typing import Any, NotRequired, TypedDict

from msgspec import Struct

from formrelay.forms.model import Form, Question

Answers = dict[str, Any]
Choice = str | dict[str, str]


class File(TypedDict):
    """A file as an answer stores it: its name and type, and where its content is."""

    name: str
    type: str | None
    size: int | None
    id: NotRequired[str]  # where formrelay holds the content
    digest: NotRequired[str]  # the SHA-256 of that content
    url: NotRequired[str]  # where another service holds it. With neither this nor an id, the file never came


class LookedUp(TypedDict):
    """A copy of an object of a data model."""

    id: str
    name: str
    values: dict[str, str]  # by column; blank ones are left out


class Revision(Struct, frozen=True):
    """One revision of a submission, with all that a payload or a report says of it."""

    form: Form
    form_id: int
    respondent_id: int
    submission_id: str  # the GUID
    key: str | None
    submitted_at: int
    by: str | None
    number: int
    completed: bool
    answers: Answers
    modified_at: int | None = None  # None in revision 1
    modified_by: str | None = None
    comment: str | None = None
    deleted: bool = False
    form_version: int = 1


def choice_key(choice: Choice) -> str:
    return choice if isinstance(choice, str) else next(iter(choice))


def in_form_order(keys: Collection[str], positions: dict[str, int]) -> list[str]:
    """Sort keys at a cost that follows their number, not the form's size. Undeclared ones keep their order, last."""
    try:
        return sorted(keys, key=positions.__getitem__)
    except KeyError:
        return sorted(keys, key=lambda key: positions.get(key, len(positions)))


def each_answer(level: Form | Question, answers: Answers) -> Iterator[tuple[Question, Any]]:
    """Every answered question that the form declares with its stored value, through all entries of repeats."""
    for key, value in answers.items():
        if (position := level.question_positions.get(key)) is None:
            continue
        question = level.questions[position]
        yield question, value
        if question.type == "REPEAT":
            for entry in value:
                yield from each_answer(question, entry)


def files_in(form: Form, answers: Answers) -> list[File]:
    return [file for question, value in each_answer(form, answers) if question.type == "FILE_UPLOAD" for file in value]
