"""Checks the rules that every form must follow, whichever tool it came from."""

from collections.abc import Iterable

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Form, Option, Question

_NEED = {
    "options": PICK_ONE_TYPES | PICK_MANY_TYPES | {"RANKING", "NUMERIC_ALLOCATION", "MATRIX"},
    "columns": {"RATE_SCALE", "MATRIX"},
    "questions": {"REPEAT"},
    "model": {"LOOKUP", "MULTIPLE_LOOKUP"},
}


def check_form(form: Form, limits: Limits) -> None:
    if not form.key.strip():
        raise BadContent("The form's key is blank.")
    if form.key.isascii() and form.key.isdigit():
        raise BadContent(
            f"The form's key {quoted(form.key)} is all digits, so it could be read as a SurveyID. Give another key."
        )
    if not form.questions:
        raise BadContent('The form has no "questions".')
    limits.check("repeat_depth", _repeat_depth(form.questions), "The nesting of repeats")
    limits.check("questions", len(form.reading_order), "The number of questions")
    limits.check("options", form.option_count, "The number of options")
    _check_keys(form.reading_order, "The form", "questions")
    for question in form.reading_order:
        _check_question(question)


def _check_question(question: Question) -> None:
    place = f"Question {quoted(question.key)}"
    for part, types in _NEED.items():
        if question.type in types and not getattr(question, part):
            raise BadContent(f'{place}: a {question.type} needs "{part}".')
    _check_keys(question.options, place, "options")
    _check_keys(question.columns, place, "columns")
    if question.type == "NUMERIC_ALLOCATION" and any(option.input != "number" for option in question.options):
        raise BadContent(f'{place}: the boxes of a NUMERIC_ALLOCATION hold numbers. Remove their "input".')
    for column in question.columns:
        where = f"{place}, column {quoted(column.key)}"
        if (column.input in ("dropdown", "listbox")) != bool(column.options):
            raise BadContent(f'{where}: a dropdown or listbox column needs "options", and no other column takes them.')
        _check_keys(column.options, where, "options")


def _check_keys(parts: Iterable[Question | Option | Column], place: str, noun: str) -> None:
    seen = set()
    for part in parts:
        if not part.key.strip():
            raise BadContent(f"{place}: one of its {noun} has a blank key.")
        if part.key in seen:
            raise BadContent(f"{place}: two {noun} have the key {quoted(part.key)}. Rename one of them.")
        seen.add(part.key)


def _repeat_depth(questions: Iterable[Question]) -> int:
    return max((1 + _repeat_depth(each.questions) for each in questions if each.type == "REPEAT"), default=0)
