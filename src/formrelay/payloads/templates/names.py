"""The names that a template can use, and their values for one revision."""

from collections.abc import Collection, Mapping
from typing import Any

from formrelay.base.clock import iso_seconds
from formrelay.forms.answers import Answers, Revision, choice_key, in_form_order
from formrelay.forms.label import render_label
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Form, Option, Question
from formrelay.forms.selection import select
from formrelay.payloads.links import Links
from formrelay.payloads.simple import simple_answers

MEMBERS = {
    "submission": (
        *("id", "number", "key", "revision", "form_version", "at", "by", "completed", "label"),
        *("modified_at", "modified_by", "report", "report_pdf"),
    ),
    "form": ("id", "key", "name"),
    "event": (),
}
"""The names other than `answers` and `texts`, each with its members."""


def values_of(revision: Revision, event: str, only: Collection[str] | None, links: Links) -> dict[str, Any]:
    """The value of each name. For a deletion, all that erasing removes is left out, so every attempt is the same."""
    revision = select(revision, only)
    form, present = revision.form, event != "deleted"
    answers = simple_answers(form, revision.answers, links) if present else {}
    return {
        "answers": answers,
        "texts": _texts(form, revision.answers, answers),
        "submission": {
            "id": revision.submission_id,
            "number": revision.respondent_id,
            "key": revision.key,
            "revision": revision.number,
            "form_version": revision.form_version,
            "at": iso_seconds(revision.submitted_at),
            "by": revision.by if present else None,
            "completed": revision.completed,
            "label": (render_label(revision) or None) if present else None,
            "modified_at": None if revision.modified_at is None else iso_seconds(revision.modified_at),
            "modified_by": revision.modified_by,
            "report": links.report() if present else None,
            "report_pdf": links.report_pdf() if present else None,
        },
        "form": {"id": revision.form_id, "key": form.key, "name": form.name},
        "event": event,
    }


def keys_in(form: Form, stable_keys: Mapping[str, str]) -> dict[str, str | None]:
    """The key in one version for each name in a template, where they differ. None if the version lacks the question."""
    keys: dict[str, str | None] = {}
    for name, stable_key in stable_keys.items():
        question = form.by_stable_key.get(stable_key)
        if question and question.key != name:
            keys[name] = question.key
        elif not question and name in form.by_key:
            keys[name] = None
    return keys


def _texts(level: Form | Question, stored: Answers, simple: dict[str, Any]) -> dict[str, Any]:
    positions = level.question_positions
    return {
        key: _text(level.questions[positions[key]], stored[key], value) if key in positions else value
        for key, value in simple.items()
    }


def _text(question: Question, stored: Any, simple: Any) -> Any:
    if question.type in PICK_ONE_TYPES | PICK_MANY_TYPES | {"RANKING"}:
        return _choices(question, stored)
    match question.type:
        case "RATE_SCALE" if isinstance(stored, dict):
            return {row: _column(question, stored[row]) for row in in_form_order(stored, question.option_positions)}
        case "RATE_SCALE":
            return _column(question, stored)
        case "MATRIX":
            return {row: {key: _cell(question, key, cell) for key, cell in simple[row].items()} for row in simple}
        case "LOOKUP":
            return stored["name"]
        case "MULTIPLE_LOOKUP":
            return [looked_up["name"] for looked_up in stored]
        case "REPEAT":
            return [_texts(question, *entry) for entry in zip(stored, simple, strict=True)]
    return simple


def _choices(owner: Question | Column, value: Any) -> Any:
    """A choice's text, or a list of them. An "other" choice with typed text is `{its text: the typed text}`."""
    if isinstance(value, list):
        return [_choices(owner, each) for each in value]
    key = choice_key(value)
    text = _part_text(owner.options, owner.option_positions, key)
    return text if isinstance(value, str) else {text: value[key]}


def _column(question: Question, key: Any) -> Any:
    return _part_text(question.columns, question.column_positions, key) if isinstance(key, str) else key


def _cell(question: Question, key: str, cell: Any) -> Any:
    position = question.column_positions.get(key)
    return (
        cell
        if position is None or not question.columns[position].options
        else _choices(question.columns[position], cell)
    )


def _part_text(parts: tuple[Option, ...] | tuple[Column, ...], positions: dict[str, int], key: str) -> str:
    return parts[positions[key]].text if key in positions else key
