"""The answered fields that a reference covers in one revision."""

from functools import cached_property
from typing import Any

from formrelay.forms.answers import Revision, each_answer
from formrelay.forms.conditions.model import COMPLETED
from formrelay.forms.conditions.names import has_part
from formrelay.forms.fields import Field, flatten
from formrelay.forms.model import Form, Reference


class FieldFinder:
    """Finds the answered fields of a reference. A part that the revision's form lacks is unanswered."""

    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._form = revision.form
        self._flattened = {COMPLETED.question: [Field("NUMBER", value=str(int(revision.completed)))]}

    def fields(self, reference: Reference) -> list[Field]:
        if not has_part(self._form, reference):
            return []
        key = reference.question
        if key not in self._flattened:
            self._flattened[key] = self._flatten(key)
        fields = self._flattened[key]
        if reference.option is not None:
            fields = [field for field in fields if field.option and field.option.key == reference.option]
        if reference.column is not None:
            fields = [field for field in fields if field.column and field.column.key == reference.column]
        return fields

    def is_answered(self, reference: Reference) -> bool:
        question = self._form.by_key.get(reference.question)
        if question and question.type == "REPEAT":
            return has_part(self._form, reference) and any(self._stored(question.key))
        return bool(self.fields(reference))

    def _flatten(self, key: str) -> list[Field]:
        question = self._form.by_key[key]
        if question.type == "REPEAT":
            return []
        # The question is flattened without the repeats around it, whose other questions are not needed.
        alone = self._form if key in self._form.question_positions else Form("", "", (question,))
        return [field for value in self._stored(key) for item in flatten(alone, {key: value}) for field in item.fields]

    def _stored(self, key: str) -> list[Any]:
        if key not in self._form.question_positions:
            return self._stored_by_key.get(key, [])
        return [self._revision.answers[key]] if key in self._revision.answers else []

    @cached_property
    def _stored_by_key(self) -> dict[str, list[Any]]:
        stored: dict[str, list[Any]] = {}
        for question, value in each_answer(self._form, self._revision.answers):
            stored.setdefault(question.key, []).append(value)
        return stored
