"""One version of a form. It never changes, so what depends on it alone is worked out once.

A part's `id` is its stable number (see `numbering`), and 0 for a part that the form does not declare.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

QuestionType = Literal[
    "PICK_ONE",
    "DROPDOWN",
    "CHECKBOX",
    "LISTBOX",
    "RANKING",
    "RATE_SCALE",
    "SINGLE_LINE",
    "MULTI_LINE",
    "NUMERIC_ALLOCATION",
    "MATRIX",
    "FILE_UPLOAD",
    "LOOKUP",
    "MULTIPLE_LOOKUP",
    "REPEAT",
]
BoxInput = Literal["text", "number", "date", "time", "datetime", "geo"]
CellInput = Literal[BoxInput, "checkbox", "dropdown", "listbox"]
FormFormat = Literal["json", "xform", "kobo", "surveyjs"]

PICK_ONE_TYPES = frozenset({"PICK_ONE", "DROPDOWN"})
PICK_MANY_TYPES = frozenset({"CHECKBOX", "LISTBOX"})
BOX_TYPES = frozenset({"SINGLE_LINE", "MULTI_LINE", "NUMERIC_ALLOCATION"})

OneTextAnswers = dict[str, BoxInput | dict[str, int]]
"""By key, a level's questions whose answer is one text: the input of its box, or the positions of its choices."""


class Option(Struct, frozen=True, omit_defaults=True, gc=False):
    """A choice, a row, a text box or a column of a data model, depending on its question."""

    key: str
    text: str
    weight: str | None = None  # a decimal, spelled as a JSON number
    other: bool = False
    input: BoxInput = "text"
    id: int = 0


class Column(Struct, frozen=True, omit_defaults=True, dict=True):
    key: str
    text: str
    weight: str | None = None
    input: CellInput = "text"
    options: tuple[Option, ...] = ()  # of a dropdown or listbox cell; these have no numbers
    id: int = 0

    @cached_property
    def option_positions(self) -> dict[str, int]:
        return _positions(self.options)


class Group(Struct, frozen=True, omit_defaults=True, gc=False):
    """A heading over some questions of one level. It arranges them for people, and holds no answer."""

    text: str
    parent: int | None = None  # the position, in `Form.groups`, of the group around it


class Question(Struct, frozen=True, omit_defaults=True, dict=True):
    key: str
    type: QuestionType
    text: str
    options: tuple[Option, ...] = ()
    columns: tuple[Column, ...] = ()
    questions: tuple["Question", ...] = ()
    input: BoxInput = "text"  # of the one box of a question with no options
    total: str | None = None
    model: str | None = None
    model_id: int = 0
    path: str | None = None  # where the tool that the form came from keeps this question's answer
    id: int = 0
    answer_id: int = 0  # of the implicit answer of a question with no options
    group: int | None = None  # the position, in `Form.groups`, of its innermost group
    saved_as: tuple[str, ...] = ()  # its stable keys, unless its key is the only one (see `renames`)
    former_names: tuple[str, ...] = ()  # the paths, or else the keys, that it had before it was renamed

    @property
    def stable_key(self) -> str:
        """What names the question in every version, whatever it is renamed to: usually its first key."""
        return self.saved_as[0] if self.saved_as else self.key

    @property
    def stable_keys(self) -> tuple[str, ...]:
        """There are several if it was published under a new key before its owner said that it was renamed."""
        return self.saved_as or (self.key,)

    @cached_property
    def option_positions(self) -> dict[str, int]:
        return _positions(self.options)

    @cached_property
    def payload_parts(self) -> dict[str | None, Any]:
        """Where `payloads.compact_json` keeps the bytes that depend only on this question or on an option."""
        return {}

    @cached_property
    def column_positions(self) -> dict[str, int]:
        return _positions(self.columns)

    @cached_property
    def question_positions(self) -> dict[str, int]:
        return _positions(self.questions)

    @cached_property
    def one_text_answers(self) -> OneTextAnswers:
        return _one_text_answers(self.questions)


class Reference(Struct, frozen=True, omit_defaults=True):
    """Parts of a form, named by key. Keys keep their meaning in every version; positions do not."""

    question: str  # its stable key
    option: str | None = None
    column: str | None = None


class Form(Struct, frozen=True, omit_defaults=True, dict=True):
    """One version of a form. It is stored as JSON, so renaming a field here or in its parts needs a migration."""

    key: str
    name: str
    questions: tuple[Question, ...]
    label: str = ""  # the pattern, as it was written
    label_parts: tuple[str | Reference, ...] = ()  # the pattern, tied to the parts that it named
    label_by_owner: bool = False  # the label was set apart from the form's file, so later files keep it
    instance_name: str = ""  # the label where there is no pattern: an XPath formula, with `${path}` for each answer
    groups: tuple[Group, ...] | None = None  # None if the version was stored without them
    language: str | None = None  # the one that the owner asked for
    source: FormFormat = "json"
    source_version: str | None = None  # what the tool that the form came from calls this version
    display_only: tuple[str, ...] = ()  # that tool's paths of notes, which are not answers
    username_paths: tuple[str, ...] = ()  # where a phone writes who is using it
    device_id_paths: tuple[str, ...] = ()  # and which phone it is

    @cached_property
    def reading_order(self) -> tuple[Question, ...]:
        """Every question, a repeat before its questions."""
        return tuple(walk(self.questions))

    @cached_property
    def by_key(self) -> dict[str, Question]:
        return {question.key: question for question in self.reading_order}

    @cached_property
    def by_stable_key(self) -> dict[str, Question]:
        return {key: question for question in self.reading_order for key in question.stable_keys}

    @cached_property
    def repeats_around(self) -> dict[str, tuple[Question, ...]]:
        """The repeats that hold each question, outermost first, by the question's key."""
        around: dict[str, tuple[Question, ...]] = dict.fromkeys(self.question_positions, ())
        for repeat in self.reading_order:
            around |= dict.fromkeys(repeat.question_positions, (*around[repeat.key], repeat))
        return around

    def is_inside(self, question: Question, repeat: Question) -> bool:
        return any(each is repeat for each in self.repeats_around[question.key])

    @cached_property
    def question_positions(self) -> dict[str, int]:
        """The position of each top-level question, by key."""
        return _positions(self.questions)

    @cached_property
    def one_text_answers(self) -> OneTextAnswers:
        return _one_text_answers(self.questions)

    @cached_property
    def has_totals(self) -> bool:
        return any(question.total is not None for question in self.reading_order)

    @cached_property
    def option_count(self) -> int:
        return sum(
            len(question.options) + sum(1 + len(column.options) for column in question.columns)
            for question in self.reading_order
        )


def walk(questions: Iterable[Question]) -> Iterator[Question]:
    for question in questions:
        yield question
        yield from walk(question.questions)


def question_at(level: Form | Question, key: str) -> Question:
    """The question with this key in a form or repeat. A key that it lacks gives a text box."""
    position = level.question_positions.get(key)
    return Question(key, "SINGLE_LINE", key) if position is None else level.questions[position]


def has_rows(question: Question) -> bool:
    return bool(question.options) and (question.type in BOX_TYPES or question.type in ("RATE_SCALE", "MATRIX"))


def _one_text_answers(questions: Iterable[Question]) -> OneTextAnswers:
    found: OneTextAnswers = {}
    for question in questions:
        if question.type in BOX_TYPES and not question.options:
            found[question.key] = question.input
        elif question.type in PICK_ONE_TYPES:
            found[question.key] = question.option_positions
    return found


def _positions(parts: Iterable[Option | Column | Question]) -> dict[str, int]:
    return {part.key: position for position, part in enumerate(parts)}
