"""Evaluates a saved condition on a revision, which may be of any version of the form."""

from collections.abc import Iterator
from decimal import Decimal

from formrelay.forms.answers import Answers, Revision
from formrelay.forms.conditions.comparing import ValueGroup, compare, group_values
from formrelay.forms.conditions.field_finder import FieldFinder
from formrelay.forms.conditions.model import COMPLETED, Check, Condition, Mention, Number, Steps, Text
from formrelay.forms.conditions.text import fits_pattern, fold
from formrelay.forms.model import Question, Reference


def matches(condition: Condition, revision: Revision) -> bool:
    return not condition.steps or _Scope(revision).satisfies(condition.steps)


class _Scope:
    """A whole submission, or one entry of a repeat inside the scope around it.

    A check is worked out in the innermost scope that holds its questions, and kept there. So what lies outside a repeat
    is read once, however many entries ask about it.
    """

    def __init__(
        self, revision: Revision, outer: "_Scope | None" = None, entry: tuple[Question, Answers] | None = None
    ) -> None:
        self._revision = revision
        self._outer = outer
        self._depth: int = outer._depth + 1 if outer else 0
        self._repeat = entry[0] if entry else None
        self._answers = entry[1] if entry else revision.answers
        self._finder = FieldFinder(revision, entry)
        self._grouped: dict[Reference, list[ValueGroup]] = {}
        self._counted: dict[Reference, list[ValueGroup]] = {}
        self._passed: dict[int, bool] = {}  # by the check's id()

    def satisfies(self, steps: Steps) -> bool:
        results: list[bool] = []
        for step in steps:
            if isinstance(step, Check):
                results.append(self._passes(step))
            elif step == "NOT":
                results.append(not results.pop())
            else:
                right, left = results.pop(), results.pop()
                results.append(left and right if step == "AND" else left or right)
        return results.pop()

    def _passes(self, check: Check) -> bool:
        scope = self._holding(check.subject.reference)
        if isinstance(check.operand, Mention):
            scope = max(scope, self._holding(check.operand.reference), key=lambda each: each._depth)
        if id(check) not in scope._passed:
            scope._passed[id(check)] = scope._work_out(check)
        return scope._passed[id(check)]

    def _holding(self, reference: Reference) -> "_Scope":
        if self._outer is None or self._repeat is None:
            return self
        form = self._revision.form
        question = form.by_stable_key.get(reference.question)
        return self if question and form.is_inside(question, self._repeat) else self._outer._holding(reference)

    def _work_out(self, check: Check) -> bool:
        subject, operator, operand = check.subject.reference, check.operator, check.operand
        if check.inner:
            results = (entry.satisfies(check.inner) for entry in self._entries(subject))
            return any(results) if check.quantifier == "ANY" else all(results)
        if operator is None or operand is None:
            return self._revision.completed if subject == COMPLETED else self._finder.is_answered(subject)
        if isinstance(operand, Text):
            return self._passes_text(subject, operator, operand)
        left = self._count(subject) if check.quantifier else self._groups(subject)
        right = [_number(operand.digits)] if isinstance(operand, Number) else self._groups(operand.reference)
        return compare(left, operator, right)

    def _entries(self, reference: Reference) -> Iterator["_Scope"]:
        form = self._revision.form
        repeat = form.by_stable_key.get(reference.question)
        if repeat and repeat.type == "REPEAT":
            yield from self._entries_below((*form.repeats_around[repeat.key][self._depth :], repeat))

    def _entries_below(self, repeats: tuple[Question, ...]) -> Iterator["_Scope"]:
        """The entries of the last of `repeats`, each of which lies inside the one before."""
        for answers in self._answers.get(repeats[0].key, ()):
            entry = _Scope(self._revision, self, (repeats[0], answers))
            yield from entry._entries_below(repeats[1:]) if repeats[1:] else (entry,)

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
        scope = self._holding(reference)
        if reference not in scope._grouped:
            question = self._revision.form.by_stable_key.get(reference.question)
            scope._grouped[reference] = group_values(scope._finder.fields(reference), question, reference)
        return scope._grouped[reference]

    def _count(self, reference: Reference) -> list[ValueGroup]:
        scope = self._holding(reference)
        if reference not in scope._counted:
            scope._counted[reference] = [_number(scope._finder.count_entries(reference))]
        return scope._counted[reference]


def _number(value: str | int) -> ValueGroup:
    return ValueGroup("number", numbers={Decimal(value)})
