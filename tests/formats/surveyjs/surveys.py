"""Makes forms from surveys, as publishing them would."""

from formrelay.base.limits import Limits
from formrelay.formats.surveyjs import read_survey
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.rules import check_form
from tests.support.example import decoded


def publish(document, language=None):
    form = read_survey(decoded(document), key="survey", language=language)
    check_form(form, Limits())
    return number_form(form, IssuedNumbers())


def survey(*elements, language=None, **members):
    return publish({"pages": [{"elements": list(elements)}], **members}, language)


def element(kind, name="q", **members):
    return {"type": kind, "name": name, **members}
