"""The answered fields that a reference covers in one revision."""

from functools import cached_property
from typing import Any

from formrelay.forms.answers import Answers, Revision, each_answer
from formrelay.forms.conditions.model import COMPLETED
from formrelay.forms.conditions.names import has_part
from formrelay.forms.fields import Field, flatten
from formrelay.forms.model import Form, Question, Reference


class FieldFinder:
    """Finds the answered fields of a reference. A part that the revision's form lacks is unanswered."""

    def __init__(self, revision: Revision, entry: tuple[Question, Answers] | None = None) -> None:
        """With an `entry` of a repeat, only that entry is searched."""
        self._form = revision.form
        self._level: Form | Question = entry[0] if entry else revision.form
        self._answers = entry[1] if entry else revision.answers
        self._flattened = {COMPLETED.question: [Field("NUMBER", value=str(int(revision.completed)))]}

    def fields(self, reference: Reference) -> list[Field]:
        if not has_part(self._form, reference):
            return []
        key = reference.question
        if key not in self._flattened:
            self._flattened[key] = self._flatten(self._form.by_stable_key[key])
        fields = self._flattened[key]
        if reference.option is not None:
            fields = [field for field in fields if field.option and field.option.key == reference.option]
        if reference.column is not None:
            fields = [field for field in fields if field.column and field.column.key == reference.column]
        return fields

    def is_answered(self, reference: Reference) -> bool:
        question = self._form.by_stable_key.get(reference.question)
        if question and question.type == "REPEAT":
            return has_part(self._form, reference) and any(self._stored(question.key))
        return bool(self.fields(reference))

    def count_entries(self, reference: Reference) -> int:
        question = self._form.by_stable_key.get(reference.question)
        return sum(map(len, self._stored(question.key))) if question and question.type == "REPEAT" else 0

    def _flatten(self, question: Question) -> list[Field]:
        key = question.key
        if question.type == "REPEAT":
            return []
        # The question is flattened without the repeats around it, whose other questions are not needed.
        alone = self._form if key in self._form.question_positions else Form("", "", (question,))
        return [field for value in self._stored(key) for item in flatten(alone, {key: value}) for field in item.fields]

    def _stored(self, key: str) -> list[Any]:
        if key not in self._level.question_positions:
            return self._stored_by_key.get(key, [])
        return [self._answers[key]] if key in self._answers else []

    @cached_property
    def _stored_by_key(self) -> dict[str, list[Any]]:
        stored: dict[str, list[Any]] = {}
        for question, value in each_answer(self._level, self._answers):
            stored.setdefault(question.key, []).append(value)
        return stored
