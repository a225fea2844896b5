"""A submission that nobody made, for test sends and previews."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from formrelay.base.clock import iso_seconds
from formrelay.forms.answers import Answers, Choice, File, LookedUp, Revision
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Form, Option, Question

_MOST_PARTS = 20  # rows, columns or ranks of one question, so that a vast form still gives a readable payload
_TEXTS = {"text": "Sample text", "number": "42", "geo": "-1.2864 36.8172"}


def made_up_revision(form: Form, form_id: int, now: int) -> Revision:
    """Every question is answered, and every repeat has one entry. No real submission has these ids."""
    moment = iso_seconds(now)
    texts = _TEXTS | {"date": moment[:10], "time": moment[11:19], "datetime": moment}
    return Revision(
        form=form,
        form_id=form_id,
        respondent_id=0,
        submission_id=str(UUID(int=0)),
        key=None,
        submitted_at=now,
        by=None,
        number=1,
        completed=True,
        answers=_level(form, texts),
    )


def _level(level: Form | Question, texts: dict[str, str]) -> Answers:
    return {question.key: _answer(question, texts) for question in level.questions}


def _answer(question: Question, texts: dict[str, str]) -> Any:
    options, columns = question.options[:_MOST_PARTS], question.columns[:_MOST_PARTS]
    if question.type in PICK_ONE_TYPES:
        return _choice(options[0])
    if question.type in PICK_MANY_TYPES:
        return [_choice(option) for option in options[:2]]
    match question.type:
        case "RANKING":
            return [option.key for option in options]
        case "RATE_SCALE" if options:
            return {row.key: columns[index % len(columns)].key for index, row in enumerate(options)}
        case "RATE_SCALE":
            return columns[0].key
        case "NUMERIC_ALLOCATION" if question.total is not None:
            return {option.key: "0" for option in options} | {options[0].key: str(Decimal(question.total))}
        case "MATRIX":
            return {row.key: {column.key: _cell(column, texts) for column in columns} for row in options}
        case "FILE_UPLOAD":
            return [File(name="sample.jpg", type="image/jpeg", size=48_213, url="https://example.org/sample.jpg")]
        case "LOOKUP":
            return _object(1, options)
        case "MULTIPLE_LOOKUP":
            return [_object(1, ()), _object(2, ())]
        case "REPEAT":
            return [_level(question, texts)]
    return {option.key: texts[option.input] for option in options} or texts[question.input]


def _choice(option: Option) -> Choice:
    return {option.key: _TEXTS["text"]} if option.other else option.key


def _cell(column: Column, texts: dict[str, str]) -> Any:
    match column.input:
        case "checkbox":
            return True
        case "dropdown":
            return _choice(column.options[0])
        case "listbox":
            return [_choice(option) for option in column.options[:2]]
    return texts[column.input]


def _object(number: int, columns: tuple[Option, ...]) -> LookedUp:
    values = {column.key: f"Sample {column.text}" for column in columns}
    return LookedUp(id=f"sample-{number}", name=f"Sample object {number}", values=values)
