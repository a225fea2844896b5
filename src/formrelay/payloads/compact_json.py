"""The compact payload in JSON, which most senders use.

Most of its bytes depend on the form alone. So for a question with a plain answer they are encoded once, and kept.
"""

from collections.abc import Iterator
from typing import Any

from formrelay.base.exact_json import encode
from formrelay.forms.answers import Revision, in_form_order
from formrelay.forms.fields import flatten
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, Form, Question
from formrelay.payloads import document
from formrelay.payloads.encoding import json_opening, json_questions
from formrelay.payloads.links import ExampleLinks, Links

_MARK = "\0"
_PIECE_BYTES = 16 * 1024
_MOST_CHOICES = 50  # in one answer, which then comes in one piece


def compact_questions(revision: Revision, version: int, links: Links) -> Iterator[bytes]:
    """The same bytes as `json_questions` gives for the whole revision."""
    form, answers = revision.form, revision.answers
    questions, positions = form.questions, form.question_positions
    waiting, comma = bytearray(), b""
    for key in in_form_order(answers, positions):
        value, position = answers[key], positions.get(key)
        plain = position is not None and _plain(questions[position], value)
        if plain:
            waiting += comma
            waiting += plain
            comma = b","
        if not plain or len(waiting) >= _PIECE_BYTES:
            yield bytes(waiting)
            waiting.clear()
        if not plain:
            for piece in json_questions(document.response(flatten(form, {key: value}), version, links), comma):
                yield piece
                comma = b","
    yield bytes(waiting)


def _plain(question: Question, value: Any) -> bytes | None:
    kept = question.payload_parts
    if type(value) is str:
        if question.type in BOX_TYPES and not question.options:
            before, after = kept.get(None) or kept.setdefault(None, _around_text(question))
            return b"".join((before, encode(value), after))
        choices = [value] if question.type in PICK_ONE_TYPES else []
    else:
        choices = value if type(value) is list and question.type in PICK_MANY_TYPES else []
    fields, last, positions = [], -1, question.option_positions
    for choice in choices[:_MOST_CHOICES]:
        if type(choice) is not str or (position := positions.get(choice, -1)) <= last:
            return None
        fields.append(kept.get(choice) or kept.setdefault(choice, _encoded(question, choice)[1]))
        last = position
    if not fields or len(choices) > _MOST_CHOICES:
        return None
    opening = kept.get(None) or kept.setdefault(None, _encoded(question, choices[0])[0])
    return b"%b%b]}" % (opening, b",".join(fields))


def _around_text(question: Question) -> tuple[bytes, bytes]:
    opening, field = _encoded(question, _MARK)
    before, _, after = field.rpartition(encode(_MARK))
    return opening + before, after + b"]}"


def _encoded(question: Question, text: str) -> tuple[bytes, bytes]:
    """A question up to its list of fields, and the one field that this text or choice gives."""
    items = flatten(Form("", "", (question,)), {question.key: text})
    [(members, [field])] = document.response(items, 1, ExampleLinks())
    return json_opening(members), encode(field)
