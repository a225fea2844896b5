"""A form in formrelay's own JSON: reading it, and writing it back."""

import codecs
from typing import Any, get_args

import msgspec
from msgspec import Raw, Struct

from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import (
    expect_bool,
    expect_list,
    expect_object,
    expect_one_of,
    expect_text,
    number_or_text,
    optional_text,
)
from formrelay.base.limits import Limits
from formrelay.forms.model import BoxInput, CellInput, Column, Form, Option, Question, QuestionType
from formrelay.forms.values import EXPECTED, as_decimal, read_weight

_PARTS: dict[QuestionType, tuple[str, ...]] = {
    "PICK_ONE": ("options",),
    "DROPDOWN": ("options",),
    "CHECKBOX": ("options",),
    "LISTBOX": ("options",),
    "RANKING": ("options",),
    "RATE_SCALE": ("options", "columns"),
    "SINGLE_LINE": ("options", "input"),
    "MULTI_LINE": ("options", "input"),
    "NUMERIC_ALLOCATION": ("options", "input", "total"),
    "MATRIX": ("options", "columns"),
    "FILE_UPLOAD": (),
    "LOOKUP": ("model", "options"),
    "MULTIPLE_LOOKUP": ("model",),
    "REPEAT": ("questions",),
}
_ADDED_BY_API = ("id", "answer_id", "path", "former_names")
_OPTION_PARTS = {
    **dict.fromkeys(("PICK_ONE", "DROPDOWN", "CHECKBOX", "LISTBOX"), "other"),
    **dict.fromkeys(("SINGLE_LINE", "MULTI_LINE", "NUMERIC_ALLOCATION"), "input"),
}

_ADDED_BY_THE_API = (
    "id",
    "version",
    "source",
    "instance_name",
    "expect_every",
    "last_received_at",
    "phone_version",
    "phone_problems",
    "missing_media",
)


def read_form(document: Any) -> Form:
    """Read a form's JSON. The ids that the API adds are ignored, so that its output can be published again."""
    members = expect_object(document, "The form", ("key", "name", "questions", "label", *_ADDED_BY_THE_API))
    return Form(
        key=_required(members, "key", "The form"),
        name=_required(members, "name", "The form"),
        label=optional_text(members.get("label"), "label") or "",
        questions=_questions(members, ""),
    )


def _required(members: dict[str, Any], name: str, place: str) -> str:
    text = optional_text(members.get(name), f"{place}: {name}")
    if text is None:
        raise BadContent(f'{place}: "{name}" is missing or blank.')
    return text


def _listed(members: dict[str, Any], name: str, place: str) -> list[tuple[Any, str]]:
    items = expect_list(members[name], place + name) if members.get(name) is not None else []
    return [(item, f"{place}{name}[{index}]") for index, item in enumerate(items)]


def _questions(members: dict[str, Any], place: str) -> tuple[Question, ...]:
    return tuple(_question(item, where) for item, where in _listed(members, "questions", place))


def _question(document: Any, position: str) -> Question:
    members = expect_object(document, position)
    key = _required(members, "key", position)
    place = f"{position} ({quoted(key)})"
    kind: QuestionType = expect_one_of(_required(members, "type", place), f"{place}: type", _PARTS)
    expect_object(members, f"{place}, a {kind}", ("key", "type", "text", *_PARTS[kind], *_ADDED_BY_API))
    default_input = "number" if kind == "NUMERIC_ALLOCATION" else "text"
    box_input = expect_one_of(members.get("input") or default_input, f"{place}: input", get_args(BoxInput))
    total = optional_text(members.get("total"), f"{place}: total")
    if total is not None and as_decimal(total) is None:
        raise BadContent(f"{place}: total: expected {EXPECTED['number']}, but got {quoted(total)}.")
    if members.get("text") is None:
        raise BadContent(f'{place}: "text" is missing.')
    return Question(
        key=key,
        type=kind,
        text=expect_text(members["text"], f"{place}: text"),
        input=box_input,
        options=tuple(
            _option(item, where, _OPTION_PARTS.get(kind), box_input)
            for item, where in _listed(members, "options", f"{place}.")
        ),
        columns=tuple(_column(item, where, kind) for item, where in _listed(members, "columns", f"{place}.")),
        questions=_questions(members, f"{place}."),
        total=total,
        model=optional_text(members.get("model"), f"{place}: model"),
    )


def _key_text_weight(document: Any, place: str, more: tuple[str, ...]) -> tuple[str, str, str | None]:
    members = expect_object(document, place, ("key", "text", "weight", *more, "id"))
    key = _required(members, "key", place)
    weight = members.get("weight")
    return (
        key,
        optional_text(members.get("text"), f"{place}: text") or key,
        None if weight is None else read_weight(expect_text(weight, f"{place}: weight"), f"{place}: weight"),
    )


def _option(document: Any, place: str, extra: str | None, box_input: BoxInput) -> Option:
    key, text, weight = _key_text_weight(document, place, (extra,) if extra else ())
    return Option(
        key,
        text,
        weight,
        other=expect_bool(document.get("other", False), f"{place}: other"),
        input=expect_one_of(document.get("input") or box_input, f"{place}: input", get_args(BoxInput)),
    )


def _column(document: Any, place: str, kind: QuestionType) -> Column:
    key, text, weight = _key_text_weight(document, place, ("input", "options") if kind == "MATRIX" else ())
    return Column(
        key,
        text,
        weight,
        input=expect_one_of(document.get("input") or "text", f"{place}: input", get_args(CellInput)),
        options=tuple(
            _option(item, where, "other", "text") for item, where in _listed(document, "options", f"{place}.")
        ),
    )


def write_question(question: Question) -> dict[str, Any]:
    """A question as `read_form` takes it, with its numbers. Encode it with `exact_json`."""
    document = {
        "id": question.id,
        "key": question.key,
        "type": question.type,
        "text": question.text,
        "answer_id": question.answer_id,
        "path": question.path,
        "former_names": list(question.former_names),
        "input": question.input if question.input != "text" and not question.options else None,
        "total": question.total and number_or_text(question.total),
        "model": question.model,
        "options": [_write_part(option) for option in question.options],
        "columns": [_write_part(column) for column in question.columns],
        "questions": [write_question(inner) for inner in question.questions],
    }
    return {name: value for name, value in document.items() if value or name == "text"}


def _write_part(part: Option | Column) -> dict[str, Any]:
    document = {
        "id": part.id,
        "key": part.key,
        "text": part.text,
        "weight": part.weight and number_or_text(part.weight),
        "input": part.input if part.input != "text" else None,
        "other": isinstance(part, Option) and part.other,
        "options": isinstance(part, Column) and [_write_part(option) for option in part.options],
    }
    return {name: value for name, value in document.items() if value}


class _Option(Struct, gc=False):
    pass


class _Column(Struct, gc=False):
    options: tuple[_Option, ...] | None = None


class _Question(Struct, gc=False):
    key: Raw  # other tools' questions have none
    options: tuple[_Option, ...] | None = None
    columns: tuple[_Column, ...] | None = None
    questions: "tuple[_Question, ...] | None" = None


class _Form(Struct):
    questions: tuple[_Question, ...]


def check_part_counts(data: bytes, limits: Limits) -> None:
    """Refuse a form with too many parts before it is read, since reading takes many times the memory.

    Other faults in the file, and other tools' files, are left to the reader.
    """
    try:
        questions = list(msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Form).questions)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return
    options = 0
    for question in questions:
        questions += question.questions or ()
        options += len(question.options or ()) + sum(1 + len(column.options or ()) for column in question.columns or ())
    limits.check("questions", len(questions), "The number of questions")
    limits.check("options", options, "The number of options")
