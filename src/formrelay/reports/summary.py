"""A submission in one line of a list."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from formrelay.forms.answers import Revision
from formrelay.forms.conditions.field_finder import FieldFinder
from formrelay.forms.label import render_label
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, Form, Question, Reference
from formrelay.reports.wording import Wording

_COLUMNS = 3
_LONGEST = 120
# Phones record these by themselves, and most forms put them first.
_RECORDED = frozenset({"start", "end", "today", "deviceid", "subscriberid", "simserial", "phonenumber", "username"})


class Summary(Struct, frozen=True):
    respondent_id: int
    submission_id: str
    key: str | None
    submitted_at: int
    by: str | None
    revision: int
    completed: bool
    label: str
    cells: list[str]


def summary_questions(form: Form) -> list[Question]:
    """The questions that a list shows: the first few whose answer fits a cell and is not in the label."""
    in_label = {part.question for part in form.label_parts if isinstance(part, Reference)}
    others = (each for each in form.questions if each.key not in _RECORDED and in_label.isdisjoint(each.stable_keys))
    shown = list(filter(_fits_a_cell, others))[:_COLUMNS]
    return [replace(each, text=Wording(form, {}).title(each)) for each in shown]


def _fits_a_cell(question: Question) -> bool:
    if question.type in PICK_ONE_TYPES or question.type in PICK_MANY_TYPES:
        return True
    return not question.options and (question.type in BOX_TYPES or question.type == "RATE_SCALE")


def summarise(revision: Revision, questions: Sequence[Question]) -> Summary:
    finder = FieldFinder(revision)
    cells = (", ".join(field.value or "" for field in finder.fields(Reference(each.stable_key))) for each in questions)
    return Summary(
        revision.respondent_id,
        revision.submission_id,
        revision.key and _cut(revision.key),
        revision.submitted_at,
        revision.by and _cut(revision.by),
        revision.number,
        revision.completed,
        short_label(revision),
        [_cut(cell) for cell in cells],
    )


def short_label(revision: Revision) -> str:
    """A revision's label, shortened for a list. It is empty if only the pattern's punctuation is left."""
    label = render_label(revision)
    return _cut(label) if any(map(str.isalnum, label)) else ""


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"
