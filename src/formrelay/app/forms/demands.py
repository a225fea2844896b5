"""Finds the stored file that says what a version of a form demands of its answers."""

from formrelay.app.forms.publishing import FormVersion
from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.form_file import first_character
from formrelay.formats.kobo.asset import asset_sheets
from formrelay.formats.surveyjs.survey import required_in_survey
from formrelay.formats.xforms.demands import Demand, Demands, demands_of_sheets, demands_of_xform
from formrelay.formats.xforms.sheets import read_sheets
from formrelay.forms.model import Form
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms


def read_demands(tx: Transaction, version: FormVersion, limits: Limits) -> Demands:
    """By the question's key."""
    form, place = version.form, (version.stored.id, version.version)
    if form.source == "json" or not (file := forms.xform(tx, *place) or forms.original_file(tx, *place)[1]):
        return {}
    if form.source == "surveyjs":
        return dict.fromkeys(required_in_survey(exact_json.decode(file, limits), form), Demand(required=True))
    by_path = _by_path(file, form, limits)
    return {question.key: by_path[question.path] for question in form.reading_order if question.path in by_path}


def _by_path(file: bytes, form: Form, limits: Limits) -> Demands:
    if first_character(file) == b"<":
        return demands_of_xform(file, limits)
    is_asset = form.source == "kobo"
    return demands_of_sheets(
        asset_sheets(exact_json.decode(file, limits), form) if is_asset else read_sheets(file, limits)
    )
