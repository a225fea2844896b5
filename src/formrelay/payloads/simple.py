"""Answers by key, in the shape in which they are submitted. Sent back as an edit, they change nothing."""

from collections.abc import Sequence
from typing import Any

from formrelay.base.exact_json import number_or_text
from formrelay.forms.answers import Answers, in_form_order
from formrelay.forms.model import BOX_TYPES, Column, Form, Option, Question
from formrelay.payloads.links import Links, file_link, file_size


def simple_answers(form: Form | Question, answers: Answers, links: Links) -> dict[str, Any]:
    """Encode the result with `exact_json`, which keeps each number's spelling."""
    return _level(form, answers, links)


def _level(level: Form | Question, answers: Answers, links: Links) -> dict[str, Any]:
    positions = level.question_positions
    return {
        key: _answer(level.questions[positions[key]], answers[key], links) if key in positions else answers[key]
        for key in in_form_order(answers, positions)
    }


def _answer(question: Question, value: Any, links: Links) -> Any:
    if question.type in BOX_TYPES:
        if question.options:
            return _boxes(question.options, question.option_positions, value)
        return _box(question, value)
    match question.type:
        case "MATRIX":
            rows = in_form_order(value, question.option_positions)
            return {row: _boxes(question.columns, question.column_positions, value[row]) for row in rows}
        case "FILE_UPLOAD":
            return [
                {"name": file["name"], "type": file["type"], "size": file_size(file), "url": file_link(file, links)}
                for file in value
            ]
        case "LOOKUP":
            return value["id"]
        case "MULTIPLE_LOOKUP":
            return [looked_up["id"] for looked_up in value]
        case "REPEAT":
            return [_level(question, entry, links) for entry in value]
    return value


def _boxes(parts: Sequence[Option | Column], positions: dict[str, int], values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _box(parts[positions[key]], values[key]) if key in positions else values[key]
        for key in in_form_order(values, positions)
    }


def _box(part: Question | Option | Column, value: Any) -> Any:
    return number_or_text(value) if part.input == "number" else value
