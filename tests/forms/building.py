"""Small forms and revisions, written briefly."""

import pytest
from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.forms.conditions import matches, parse_condition
from tests.support.example import make_form, make_revision


def question(key, kind="SINGLE_LINE", options=(), **more):
    parts = {"options": [{"key": each} if isinstance(each, str) else each for each in options]} if options else {}
    return {"key": key, "type": kind, "text": "?", **parts, **more}


def form_of(*questions, label=""):
    return make_form({"key": "f", "name": "F", "label": label, "questions": list(questions)})


def revision_of(form, answers):
    """The answers are taken as stored, unchecked, as a field tool's are."""
    return replace(make_revision(form, {"answers": {}}), answers=answers)


def saved(text, form):
    return parse_condition(text, form, Limits())


def holds(text, form, answers):
    return matches(saved(text, form), revision_of(form, answers))


def refusal(text, form):
    with pytest.raises(BadContent) as caught:
        saved(text, form)
    return str(caught.value)
