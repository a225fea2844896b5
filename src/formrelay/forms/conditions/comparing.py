"""Whether some value on the left and some value on the right satisfy a comparison.

Values are pooled by kind, and pools are compared by their extremes or their overlap. So two questions of a long
repeat cost the sum of their entries, not the product.
"""

import operator as operators
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import Any

from formrelay.forms.conditions.text import fold
from formrelay.forms.fields import Field
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Option, Question, Reference
from formrelay.forms.values import as_decimal, as_temporal

TEMPORAL = ("date", "time", "datetime")
CHOICE_TYPES = PICK_ONE_TYPES | PICK_MANY_TYPES

_ORDER = {"<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}
_KINDS = {"NUMBER": "number", "RANK": "number", "DATE": "date", "TIME": "time", "DATETIME": "datetime"}


@dataclass
class Pool:
    """Values of one kind: "number", "text", "choice", "quoted" or one of TEMPORAL. All are numbers, or none."""

    kind: str
    texts: set[str] = field(default_factory=set)
    numbers: set[Decimal] = field(default_factory=set)
    choices: set[str] = field(default_factory=set)  # the keys of selected choices that the form declares
    own_words: set[str] = field(default_factory=set)  # the texts that are no key or text of such a choice

    @cached_property
    def folded(self) -> set[str]:
        return set(map(fold, self.texts))

    @cached_property
    def folded_own_words(self) -> set[str]:
        return set(map(fold, self.own_words))


def pools_of(fields: Iterable[Field], question: Question | None, reference: Reference) -> list[Pool]:
    pools: dict[tuple[str, bool], Pool] = {}

    def pool_for(kind: str, number: Decimal | None) -> Pool:
        place = kind, number is None
        pool = pools.get(place) or pools.setdefault(place, Pool(kind))
        if number is not None:
            pool.numbers.add(number)
        return pool

    for each in fields:
        if question and (selected := _selected(each, question)):
            choice, declared = selected
            number = as_decimal(choice.key)
            pool = pool_for("choice", as_decimal(choice.weight or "") if number is None else number)
            texts = [each.typed] if each.typed else []
            pool.texts.update(texts, (choice.key, choice.text))
            pool.own_words.update(texts, () if declared else (choice.key,))
            pool.choices.update((choice.key,) if declared else ())
            continue
        texts = [each.value or ""]
        if each.looked_up and reference.option is None:
            texts += each.looked_up["id"], each.looked_up["name"]
        for text in texts:
            pool = pool_for(_KINDS.get(each.type, "text"), as_decimal(text))
            pool.texts.add(text)
            pool.own_words.add(text)
    return list(pools.values())


def _selected(answered: Field, question: Question) -> tuple[Option | Column, bool] | None:
    """The choice that a field stands for, and whether the form declares it."""
    option, column = answered.option, answered.column
    if column and answered.cell_option:
        return answered.cell_option, answered.cell_option.key in column.option_positions
    if column and (question.type == "RATE_SCALE" or (column.input == "checkbox" and answered.value == column.text)):
        return column, column.key in question.column_positions
    if option and question.type in CHOICE_TYPES:
        return option, option.key in question.option_positions
    return None


def compare(lefts: list[Pool], operator: str, rights: list[Pool]) -> bool:
    return any(_compare_pools(left, operator, right) for left, right in product(lefts, rights))


def _compare_pools(left: Pool, operator: str, right: Pool) -> bool:
    kinds = left.kind, right.kind
    if temporal := next((kind for kind in kinds if kind in TEMPORAL), None):
        return "number" not in kinds and _compare_moments(_moments(left, temporal), operator, _moments(right, temporal))
    # Two choices may share a weight and still differ.
    if left.numbers and right.numbers and not (operator == "==" and kinds == ("choice", "choice")):
        return _holds(left.numbers, operator, right.numbers)
    return ("number" not in kinds or right.kind == "quoted") and _holds(left.folded, operator, right.folded)


def _holds(left: Set[Any], operator: str, right: Set[Any]) -> bool:
    if operator == "==":
        return not left.isdisjoint(right)
    left_end, right_end = (min, max) if operator[0] == "<" else (max, min)
    return bool(_ORDER[operator](left_end(left), right_end(right)))


def read_moment(text: str, kind: str) -> date | time | None:
    """A plain date stays a date even for a datetime box, since it stands for the whole day."""
    return (as_temporal(text, "date") if kind == "datetime" else None) or as_temporal(text, kind)


def _moments(pool: Pool, kind: str) -> dict[tuple[type, bool], set[Any]]:
    """Grouped by type and by having an offset, because Python orders only like with like."""
    groups: dict[tuple[type, bool], set[Any]] = {}
    for text in pool.texts:
        if (moment := read_moment(text, pool.kind if pool.kind in TEMPORAL else kind)) is not None:
            groups.setdefault((type(moment), getattr(moment, "tzinfo", None) is not None), set()).add(moment)
    return groups


def _compare_moments(
    lefts: dict[tuple[type, bool], set[Any]], operator: str, rights: dict[tuple[type, bool], set[Any]]
) -> bool:
    for (left_shape, left), (right_shape, right) in product(lefts.items(), rights.items()):
        types = {left_shape[0], right_shape[0]}
        if types == {date, datetime}:
            left, right = ({date(each.year, each.month, each.day) for each in side} for side in (left, right))
        elif len(types) > 1:
            continue
        elif left_shape != right_shape:
            # Only one has an offset, so they compare as the clock read where each was written.
            left, right = ({each.replace(tzinfo=None) for each in side} for side in (left, right))
        if _holds(left, operator, right):
            return True
    return False
