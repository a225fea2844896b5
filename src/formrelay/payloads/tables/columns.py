"""Which columns a question needs, and of which types."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from formrelay.forms import model
from formrelay.forms.model import BOX_TYPES, BoxInput, Option, Question

SqlType = Literal[
    "text",
    "text[]",
    "numeric",
    "date",
    "time",
    "timestamptz",
    "double precision",
    "boolean",
    "integer",
    "bigint",
    "uuid",
    "jsonb",
]
Kind = Literal[BoxInput, "choice", "choices", "checkbox", "file", "lookup", "lookups"]
"""What a value is. A question whose kind changes gets new columns."""
Role = Literal["", "other", "lat", "lon"]
"""What a column holds of a value: "" is the value itself."""

_TYPES: dict[Kind | Role, SqlType] = {
    "number": "numeric",
    "date": "date",
    "time": "time",
    "datetime": "timestamptz",
    "choices": "text[]",
    "lookups": "text[]",
    "checkbox": "boolean",
    "lat": "double precision",
    "lon": "double precision",
}
_QUESTION_KINDS: dict[str, Kind] = {
    "PICK_ONE": "choice",
    "DROPDOWN": "choice",
    "CHECKBOX": "choices",
    "LISTBOX": "choices",
    "RANKING": "choices",
    "RATE_SCALE": "choice",
    "FILE_UPLOAD": "file",
    "LOOKUP": "lookup",
    "MULTIPLE_LOOKUP": "lookups",
}


class Source(Struct, frozen=True, array_like=True, gc=False):
    """What fills a column, in words that are the same in every version. Destinations store it."""

    question: str  # its stable key
    parts: tuple[str, ...]  # the keys of a box or a rated item, or of a matrix's row and column
    kind: Kind
    role: Role = ""

    @property
    def type(self) -> SqlType:
        return _TYPES.get(self.role or self.kind, "text")


class Slot(Struct, frozen=True, gc=False):
    """One value of an answer: the whole of it, or one box, rated item or cell."""

    parts: tuple[str, ...]
    text: str
    kind: Kind
    roles: tuple[Role, ...]
    other_keys: frozenset[str]  # of the choices that take a text


def slot_count(question: Question) -> int:
    """How many slots a question has, without making them: rows times columns can be vast."""
    rows = len(question.options) if model.has_rows(question) else 1
    return rows * len(question.columns) if question.type == "MATRIX" else rows


def slots(question: Question) -> Iterator[Slot]:
    """The slots of a question that is not a repeat."""
    if question.type == "MATRIX":
        for row in question.options:
            for column in question.columns:
                yield _slot(question, (row, column), _cell_kind(column), column.options)
    elif model.has_rows(question):
        for row in question.options:
            boxed = "number" if question.type == "NUMERIC_ALLOCATION" else row.input
            yield _slot(question, (row,), boxed if question.type in BOX_TYPES else "choice", ())
    else:
        yield _slot(question, (), _QUESTION_KINDS.get(question.type, question.input), question.options)


def choices(question: Question) -> Iterator[tuple[str, Option | model.Column]]:
    """Each choice that a question offers, after the key of its matrix column, or "" outside a matrix."""
    if question.type == "MATRIX":
        yield from ((column.key, option) for column in question.columns for option in column.options)
    elif _QUESTION_KINDS.get(question.type) in ("choice", "choices"):
        yield from (("", each) for each in (question.columns if question.type == "RATE_SCALE" else question.options))


def _cell_kind(column: model.Column) -> Kind:
    return "choice" if column.input == "dropdown" else "choices" if column.input == "listbox" else column.input


def _slot(
    question: Question, parts: tuple[Option | model.Column, ...], kind: Kind, options: tuple[Option, ...]
) -> Slot:
    roles: tuple[Role, ...] = ("",)
    other_keys = frozenset(option.key for option in options if option.other)
    if kind == "geo":
        roles = ("", "lat", "lon")
    elif other_keys:
        roles = ("", "other")
    text = ": ".join((question.text, *(part.text for part in parts)))
    return Slot(tuple(part.key for part in parts), text, kind, roles, other_keys)
