"""Connects a form's lookup questions to the data models that they read."""

import unicodedata
from collections.abc import Collection

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.formats.spreadsheets.data_model import match_column
from formrelay.forms.answers import LookedUp
from formrelay.forms.model import Form, Question
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import models


def bind_models(tx: Transaction, owner_id: int, form: Form) -> Form:
    """Give each lookup the number of its data model, which must be there with the columns that it copies."""

    def bound(question: Question) -> Question:
        if question.model is None:
            return (
                replace(question, questions=tuple(map(bound, question.questions))) if question.questions else question
            )
        model = models.by_key(tx, owner_id, question.model)
        if model is None:
            raise BadContent(
                f"Question {quoted(question.key)}: there is no data model {quoted(question.model)}. "
                "Load it first, with: formrelay model add KEY FILE"
            )
        if column := missing_column(question, model.columns):
            raise BadContent(
                f"Question {quoted(question.key)}: the data model {quoted(model.key)} has no column {quoted(column)}."
                + suggestion(column, model.columns)
            )
        return replace(question, model_id=model.id)

    return replace(form, questions=tuple(map(bound, form.questions)))


def missing_column(question: Question, columns: Collection[str]) -> str | None:
    return next((option.key for option in question.options if match_column(option.key, columns) is None), None)


def find_object(tx: Transaction, question: Question, wanted: str) -> LookedUp | None:
    # Ids were trimmed and composed when their table was read.
    found = models.find_object(tx, question.model_id, unicodedata.normalize("NFC", wanted.strip()))
    return found and under_option_keys(question, found)


def under_option_keys(question: Question, found: LookedUp) -> LookedUp:
    """Match a data model's headings to a lookup's option keys, which may differ in letter case and spaces."""
    columns = {option.key: match_column(option.key, found["values"]) for option in question.options}
    return {**found, "values": {key: found["values"][column] for key, column in columns.items() if column}}
