"""The values that the console offers to insert into a template."""

import json
from collections.abc import Iterator

from formrelay.forms.markup import without_markup
from formrelay.forms.model import Form, Question
from formrelay.payloads.templates.names import MEMBERS

_WITH_TEXTS = ("PICK_ONE", "DROPDOWN", "CHECKBOX", "LISTBOX", "RANKING", "RATE_SCALE", "LOOKUP", "MULTIPLE_LOOKUP")
_MOST_QUESTIONS = 1000
_MOST_IN_LOOP = 5
_WORDS = {
    "submission.id": "Its id",
    "submission.number": "Its number",
    "submission.key": "Its key",
    "submission.revision": "Its revision",
    "submission.form_version": "Its version of the form",
    "submission.at": "When it was submitted",
    "submission.by": "Who submitted it",
    "submission.completed": "Whether it is complete",
    "submission.label": "Its label",
    "submission.modified_at": "When it was last edited",
    "submission.modified_by": "Who last edited it",
    "submission.report": "A link to its report",
    "submission.report_pdf": "A link to its report as a PDF",
    "form.id": "The form's number",
    "form.key": "The form's key",
    "form.name": "The form's name",
    "event": "Created, modified or deleted",
}


def insertable(form: Form) -> dict[str, list[tuple[str, str]]]:
    """By heading: each piece of template, with its words. A repeat is offered as a loop over its questions."""
    questions = form.questions[:_MOST_QUESTIONS]
    names = (f"{name}.{member}".strip(".") for name, members in MEMBERS.items() for member in members or [""])
    return {
        "Answers": [offer for question in questions for offer in _offers(form, question)],
        "The submission": [(_tag(name), f"{_WORDS[name]} — {name}") for name in names],
    }


def _offers(form: Form, question: Question) -> Iterator[tuple[str, str]]:
    words = without_markup(form, question.text)[:60]
    answer, text = _member("answers", question), _member("texts", question)
    if question.type == "REPEAT":
        inner = " ".join(_tag(_member("entry", each)) for each in question.questions[:_MOST_IN_LOOP])
        loop = "{% for entry in " + text + " %}" + inner + "{% if not loop.last %}, {% endif %}{% endfor %}"
        yield loop, f"{words} (each entry) — {text}"
    elif question.type in _WITH_TEXTS:
        yield _tag(text), f"{words} (in words) — {text}"
    elif question.input == "geo":
        yield _tag(f"{answer} | lat"), f"{words} (latitude) — {answer} | lat"
        yield _tag(f"{answer} | lon"), f"{words} (longitude) — {answer} | lon"
    yield _tag(answer), f"{words} — {answer}"


def _member(owner: str, question: Question) -> str:
    key = question.key
    return (
        f"{owner}.{key}" if key.isascii() and key.isidentifier() else f"{owner}[{json.dumps(key, ensure_ascii=False)}]"
    )


def _tag(expression: str) -> str:
    return "{{ " + expression + " }}"
