"""Evaluates a saved condition on a revision, which may be of any version of the form."""

from decimal import Decimal

from formrelay.forms.answers import Revision
from formrelay.forms.conditions.comparing import ValueGroup, compare, group_values
from formrelay.forms.conditions.field_finder import FieldFinder
from formrelay.forms.conditions.model import COMPLETED, Check, Condition, Mention, Number, Text
from formrelay.forms.conditions.text import fits_pattern, fold
from formrelay.forms.model import Reference


def matches(condition: Condition, revision: Revision) -> bool:
    if not condition.steps:
        return True
    evaluator = _Evaluator(revision)
    results: list[bool] = []
    for step in condition.steps:
        if isinstance(step, Check):
            results.append(evaluator.passes(step))
        elif step == "NOT":
            results.append(not results.pop())
        else:
            right, left = results.pop(), results.pop()
            results.append(left and right if step == "AND" else left or right)
    return results.pop()


class _Evaluator:
    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._finder = FieldFinder(revision)
        self._grouped: dict[Reference, list[ValueGroup]] = {}

    def passes(self, check: Check) -> bool:
        subject, operator, operand = check.subject.reference, check.operator, check.operand
        if operator is None or operand is None:
            return self._revision.completed if subject == COMPLETED else self._finder.is_answered(subject)
        if isinstance(operand, Mention):
            return compare(self._groups(subject), operator, self._groups(operand.reference))
        if isinstance(operand, Number):
            return compare(self._groups(subject), operator, [ValueGroup("number", numbers={Decimal(operand.digits)})])
        return self._passes_text(subject, operator, operand)

    def _passes_text(self, subject: Reference, operator: str, operand: Text) -> bool:
        if operator == "==" and not operand.text.strip():
            return not self._finder.is_answered(subject)
        groups = self._groups(subject)
        if operator in ("LIKE", "RLIKE"):
            return any(fits_pattern(operator, operand.text, text) for group in groups for text in group.texts)
        if operand.choice is not None:
            return any(
                operand.choice in group.choices or fold(operand.text) in group.folded_free_texts for group in groups
            )
        return compare(groups, operator, [ValueGroup("quoted", {operand.text})])

    def _groups(self, reference: Reference) -> list[ValueGroup]:
        if reference not in self._grouped:
            question = self._revision.form.by_key.get(reference.question)
            self._grouped[reference] = group_values(self._finder.fields(reference), question, reference)
        return self._grouped[reference]
