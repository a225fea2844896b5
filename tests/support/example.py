"""The example form and submission, without a server."""

import csv

from msgspec.structs import replace

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.forms.answers import Revision
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.definition import read_form
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.rules import check_form
from formrelay.forms.submission import read_submission
from tests.support.samples import EXAMPLES

MODEL_IDS = {"sites": 1, "equipment": 2}


def decoded(document):
    """Python values as they would arrive in a request."""
    return exact_json.decode(exact_json.encode(document), Limits())


def example_json(name):
    return exact_json.decode((EXAMPLES / name).read_bytes(), Limits())


def make_form(document):
    form = read_form(decoded(document))
    check_form(form, Limits())
    questions = tuple(replace(each, model_id=MODEL_IDS.get(each.model, 0)) for each in form.questions)
    return number_form(replace(form, questions=questions), IssuedNumbers())


def find_object(question, wanted):
    rows = csv.DictReader((EXAMPLES / f"{question.model}.csv").read_text("utf-8").splitlines())
    return next(({"id": wanted, "name": row["name"], "values": row} for row in rows if row["id"] == wanted), None)


def make_revision(form, document):
    submission = read_submission(decoded(document))
    return Revision(
        form=form,
        form_id=1,
        respondent_id=1,
        submission_id="00000000-0000-0000-0000-000000000000",
        key=submission.key,
        submitted_at=submission.submitted_at or 0,
        by=submission.by,
        number=1,
        completed=submission.completed,
        answers=AnswerChecker(form, find_object).check(submission.answers, completed=submission.completed),
    )


def example_form():
    return make_form(example_json("form.json"))


def example_revision():
    return make_revision(example_form(), example_json("submission.json"))
