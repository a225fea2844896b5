"""Flattens a form and its answers into fields, the one shape that conditions, labels, payloads and reports read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from formrelay.forms.answers import Answers, Choice, File, LookedUp, choice_key, in_form_order
from formrelay.forms.model import BOX_TYPES, PICK_ONE_TYPES, CellInput, Column, Form, Option, Question

_Part = TypeVar("_Part", Option, Column)


class Field(Struct, gc=False):
    """One value of an answer, such as a selected choice, a text box or a cell of a matrix."""

    type: str  # the AnswerType
    option: Option | None = None  # None for an implicit answer
    value: str | None = None  # None exactly when there is no response. A file's is its name
    weight: str | None = None
    column: Column | None = None
    cell_option: Option | None = None  # in a dropdown or listbox cell
    typed: str | None = None  # the text typed into an "other" choice
    file: File | None = None
    looked_up: LookedUp | None = None


class Item(Struct, gc=False):
    """A question in one place: at the top level, or in one entry of a repeat."""

    question: Question
    entries: tuple[tuple[Question, int | None], ...]  # the repeats around it, outermost first, each with its entry
    fields: Iterable[Field]  # a list; in a full flattening an iterator, since rows times columns can be vast

    @property
    def repeat_path(self) -> str | None:
        return "/".join(f"{repeat.key}[{entry or ''}]" for repeat, entry in self.entries) or None


def flatten(form: Form, answers: Answers, *, full: bool = False) -> Iterator[Item]:
    """The answered questions with their answered fields, or with `full` every question and field.

    Without `full`, the cost follows the number of answers and not the size of the form.
    """
    return _level(form, answers, (), full)


def _level(
    level: Form | Question, answers: Answers, entries: tuple[tuple[Question, int | None], ...], full: bool
) -> Iterator[Item]:
    positions = level.question_positions
    for key in _keys(answers, positions, full):
        value = answers.get(key)
        question = level.questions[positions[key]] if key in positions else Question(key, "SINGLE_LINE", key)
        if not full and type(value) is str and (only := _only_field(question, value)):
            yield Item(question, entries, [only])
        elif question.type != "REPEAT":
            fields = _FIELDS[question.type](question, value, full)
            if full:
                yield Item(question, entries, fields)
            elif answered := [field for field in fields if field.value is not None]:
                yield Item(question, entries, answered)
        elif value:
            for number, entry in enumerate(value, 1):
                yield from _level(question, entry, (*entries, (question, number)), full)
        elif full:
            yield from _level(question, {}, (*entries, (question, None)), full)


def _only_field(question: Question, text: str) -> Field | None:
    """A short cut for the commonest answers: the text of a single box, and one declared choice."""
    if question.type in BOX_TYPES and not question.options:
        return Field(question.input.upper(), None, text)
    if question.type in PICK_ONE_TYPES and (position := question.option_positions.get(text)) is not None:
        option = question.options[position]
        return Field(_choice_type(question), option, option.text, option.weight)
    return None


def _keys(given: dict[str, Any], positions: dict[str, int], full: bool) -> list[str]:
    if full:
        return [*positions, *(key for key in given if key not in positions)]
    return in_form_order(given, positions)


def _parts(
    kind: type[_Part], declared: Sequence[_Part], positions: dict[str, int], given: dict[str, Any], full: bool
) -> Iterator[tuple[_Part, Any]]:
    """Options or columns in form order, each with what was given for it."""
    for key in _keys(given, positions, full):
        yield (declared[positions[key]] if key in positions else kind(key, key)), given.get(key)


def _options(holder: Question | Column, given: dict[str, Any] | None, full: bool) -> Iterator[tuple[Option, Any]]:
    return _parts(Option, holder.options, holder.option_positions, given or {}, full)


def _columns(question: Question, given: dict[str, Any] | None, full: bool) -> Iterator[tuple[Column, Any]]:
    return _parts(Column, question.columns, question.column_positions, given or {}, full)


def _selections(
    holder: Question | Column, value: Choice | list[Choice] | None, full: bool
) -> Iterator[tuple[Option, str | None, str | None]]:
    """Each option with its value, and the text typed into it."""
    choices = value if isinstance(value, list) else [] if value is None else [value]
    for option, choice in _options(holder, {choice_key(choice): choice for choice in choices}, full):
        typed = choice[option.key] if isinstance(choice, dict) else None
        yield option, None if choice is None else typed or option.text, typed


def _weight(part: Option | Column, value: str | None) -> str | None:
    return None if value is None else part.weight


def _choice_type(question: Question) -> str:
    return "RADIO" if question.type == "PICK_ONE" else question.type


def _choices(question: Question, value: Any, full: bool) -> Iterator[Field]:
    kind = _choice_type(question)
    for option, text, typed in _selections(question, value, full):
        yield Field(kind, option, text, _weight(option, text), typed=typed)


def _ranks(question: Question, value: Any, full: bool) -> Iterator[Field]:
    for option, rank in _options(question, {key: str(rank) for rank, key in enumerate(value or (), 1)}, full):
        yield Field("RANK", option, rank, _weight(option, rank))


def _scale(question: Question, value: Any, full: bool) -> Iterator[Field]:
    rows: Iterable[tuple[Option | None, Any]] = _options(question, value, full) if question.options else [(None, value)]
    for row, chosen in rows:
        for column, selected in _columns(question, None if chosen is None else {chosen: True}, full):
            text = column.text if selected else None
            yield Field("RADIO", row, text, _weight(column, text), column)


def _boxes(question: Question, value: Any, full: bool) -> Iterator[Field]:
    if not question.options:
        yield Field(question.input.upper(), None, value)
        return
    for option, text in _options(question, value, full):
        kind = "NUMBER" if question.type == "NUMERIC_ALLOCATION" else option.input.upper()  # an undeclared box too
        yield Field(kind, option, text, _weight(option, text))


def undeclared_column(key: str, cell: Any) -> Column:
    """A matrix column that a record has and the form lacks. The value of its cell decides its kind."""
    kinds: dict[type, CellInput] = {bool: "checkbox", dict: "dropdown", list: "listbox"}
    return Column(key, key, input=kinds.get(type(cell), "text"))


def _cells(question: Question, value: Any, full: bool) -> Iterator[Field]:
    for row, cells in _options(question, value, full):
        for column, cell in _columns(question, cells, full):
            if column.key not in question.column_positions:
                column = undeclared_column(column.key, cell)
            kind = column.input.upper()
            if column.input in ("dropdown", "listbox"):
                for option, text, typed in _selections(column, cell, full):
                    yield Field(kind, row, text, _weight(option, text), column, option, typed)
            else:
                text = column.text if cell is True else cell
                yield Field(kind, row, text, _weight(column, text), column)


def _files(question: Question, value: Any, full: bool) -> Iterator[Field]:
    if not value:
        yield Field("FILE")
    for file in value or ():
        yield Field("FILE", None, file["name"], file=file)


def _lookup(question: Question, value: Any, full: bool) -> Iterator[Field]:
    if not question.options:
        yield Field("OBJECT", None, value and value["id"], looked_up=value)
        return
    for option, text in _options(question, value and value["values"], full):
        yield Field("OBJECT", option, text, _weight(option, text), looked_up=value)


def _lookups(question: Question, value: Any, full: bool) -> Iterator[Field]:
    if not value:
        yield Field("OBJECT")
    for looked_up in value or ():
        yield Field("OBJECT", None, looked_up["name"], looked_up=looked_up)


_FIELDS: dict[str, Callable[[Question, Any, bool], Iterator[Field]]] = {
    "PICK_ONE": _choices,
    "DROPDOWN": _choices,
    "CHECKBOX": _choices,
    "LISTBOX": _choices,
    "RANKING": _ranks,
    "RATE_SCALE": _scale,
    "SINGLE_LINE": _boxes,
    "MULTI_LINE": _boxes,
    "NUMERIC_ALLOCATION": _boxes,
    "MATRIX": _cells,
    "FILE_UPLOAD": _files,
    "LOOKUP": _lookup,
    "MULTIPLE_LOOKUP": _lookups,
}
