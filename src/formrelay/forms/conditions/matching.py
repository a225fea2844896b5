"""Runs a saved condition against a revision, made on any version of the form."""

from decimal import Decimal

from formrelay.forms.answers import Revision
from formrelay.forms.conditions.comparing import Pool, compare, pools_of
from formrelay.forms.conditions.coverage import Coverage
from formrelay.forms.conditions.model import COMPLETED, Check, Condition, Mention, Number, Text
from formrelay.forms.conditions.text import fits_pattern, fold
from formrelay.forms.model import Reference


def matches(condition: Condition, revision: Revision) -> bool:
    if not condition.steps:
        return True
    judge = _Judge(revision)
    results: list[bool] = []
    for step in condition.steps:
        if isinstance(step, Check):
            results.append(judge.passes(step))
        elif step == "NOT":
            results.append(not results.pop())
        else:
            right, left = results.pop(), results.pop()
            results.append(left and right if step == "AND" else left or right)
    return results.pop()


class _Judge:
    def __init__(self, revision: Revision) -> None:
        self._revision = revision
        self._coverage = Coverage(revision)
        self._pooled: dict[Reference, list[Pool]] = {}

    def passes(self, check: Check) -> bool:
        subject, operator, operand = check.subject.reference, check.operator, check.operand
        if operator is None or operand is None:
            return self._revision.completed if subject == COMPLETED else self._coverage.is_answered(subject)
        if isinstance(operand, Mention):
            return compare(self._pools(subject), operator, self._pools(operand.reference))
        if isinstance(operand, Number):
            return compare(self._pools(subject), operator, [Pool("number", numbers={Decimal(operand.digits)})])
        return self._passes_text(subject, operator, operand)

    def _passes_text(self, subject: Reference, operator: str, operand: Text) -> bool:
        if operator == "==" and not operand.text.strip():
            return not self._coverage.is_answered(subject)
        pools = self._pools(subject)
        if operator in ("LIKE", "RLIKE"):
            return any(fits_pattern(operator, operand.text, text) for pool in pools for text in pool.texts)
        if operand.choice is not None:
            return any(operand.choice in pool.choices or fold(operand.text) in pool.folded_own_words for pool in pools)
        return compare(pools, operator, [Pool("quoted", {operand.text})])

    def _pools(self, reference: Reference) -> list[Pool]:
        if reference not in self._pooled:
            question = self._revision.form.by_key.get(reference.question)
            self._pooled[reference] = pools_of(self._coverage.fields(reference), question, reference)
        return self._pooled[reference]
