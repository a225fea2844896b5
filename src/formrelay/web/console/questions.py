"""A form's questions and their parts, each with the names that a condition can use for it."""

from msgspec import Struct

from formrelay.forms.conditions.names import Names
from formrelay.forms.markup import without_markup
from formrelay.forms.model import Column, Form, Option, Question, Reference

TYPE_NAMES = {
    "PICK_ONE": "Pick one",
    "DROPDOWN": "Drop-down",
    "CHECKBOX": "Checkboxes",
    "LISTBOX": "List",
    "RANKING": "Ranking",
    "RATE_SCALE": "Rating scale",
    "SINGLE_LINE": "One line",
    "MULTI_LINE": "Long text",
    "NUMERIC_ALLOCATION": "Allocation",
    "MATRIX": "Matrix",
    "FILE_UPLOAD": "File",
    "LOOKUP": "Lookup",
    "MULTIPLE_LOOKUP": "Multiple lookup",
    "REPEAT": "Repeat",
}


class NamedPart(Struct, frozen=True):
    part: Option | Column
    text: str
    number: str
    name: str
    id_name: str


class NamedQuestion(Struct, frozen=True):
    question: Question
    text: str
    position: int
    number: str
    name: str
    type_name: str
    repeat: Question | None
    parts: list[NamedPart]
    part_count: int


def name_questions(form: Form, positions: range, parts: range) -> list[NamedQuestion]:
    """Names a form's questions and their parts. Positions count from 0, and columns come before the many options."""
    names = Names(form)
    repeats = {inner.key: outer for outer in form.reading_order for inner in outer.questions}

    def name_part(question: Question, number: str, index: int) -> NamedPart:
        part: Option | Column
        if index < len(question.columns):
            part = question.columns[index]
            reference, position, id_name = Reference(question.stable_key, None, part.key), f"C{index + 1}", "ColumnID"
        else:
            index -= len(question.columns)
            part = question.options[index]
            reference, position, id_name = Reference(question.stable_key, part.key), f"A{index + 1}", "AnswerID"
        text = without_markup(form, part.text)
        return NamedPart(part, text, names.spell(reference, f"{number}.{position}"), names.spell(reference), id_name)

    def name_question(position: int) -> NamedQuestion:
        question, number = form.reading_order[position], f"Q{position + 1}"
        total, whole = len(question.columns) + len(question.options), Reference(question.stable_key)
        return NamedQuestion(
            question,
            without_markup(form, question.text),
            position + 1,
            names.spell(whole, number),
            names.spell(whole),
            TYPE_NAMES[question.type],
            repeats.get(question.key),
            [name_part(question, number, index) for index in parts if index < total],
            total,
        )

    return [name_question(position) for position in positions if position < len(form.reading_order)]
