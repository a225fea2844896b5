"""Decides whether some value on the left and some value on the right satisfy a comparison.

Values are grouped by kind, and the groups are compared by their extremes or their overlap. So two questions of a long
repeat cost the sum of their entries, not the product.
"""

import operator as operators
from collections.abc import Iterable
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


class _Values:
    """A set that keeps its extremes, since each entry of a repeat may be compared with the same one."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.all = set(values)

    @cached_property
    def least(self) -> Any:
        return min(self.all)

    @cached_property
    def greatest(self) -> Any:
        return max(self.all)

    @cached_property
    def days(self) -> "_Values":
        return _Values(date(each.year, each.month, each.day) for each in self.all)

    @cached_property
    def without_offsets(self) -> "_Values":
        return _Values(each.replace(tzinfo=None) for each in self.all)


_Moments = dict[tuple[type, bool], _Values]


@dataclass
class ValueGroup:
    """Values of one kind: "number", "text", "choice", "quoted" or one of TEMPORAL. All are numbers, or none."""

    kind: str
    texts: set[str] = field(default_factory=set)
    numbers: set[Decimal] = field(default_factory=set)
    choices: set[str] = field(default_factory=set)  # the keys of selected choices that the form declares
    free_texts: set[str] = field(default_factory=set)  # the texts that are not the key or text of such a choice
    moments: dict[str, _Moments] = field(default_factory=dict)  # the texts, by the kind that they have been read as

    @cached_property
    def decimals(self) -> _Values:
        return _Values(self.numbers)

    @cached_property
    def folded(self) -> _Values:
        return _Values(map(fold, self.texts))

    @cached_property
    def folded_free_texts(self) -> set[str]:
        return set(map(fold, self.free_texts))


def group_values(fields: Iterable[Field], question: Question | None, reference: Reference) -> list[ValueGroup]:
    groups: dict[tuple[str, bool], ValueGroup] = {}

    def group_for(kind: str, number: Decimal | None) -> ValueGroup:
        place = kind, number is None
        group = groups.get(place) or groups.setdefault(place, ValueGroup(kind))
        if number is not None:
            group.numbers.add(number)
        return group

    for each in fields:
        if question and (selected := _selected(each, question)):
            choice, declared = selected
            number = as_decimal(choice.key)
            group = group_for("choice", as_decimal(choice.weight or "") if number is None else number)
            texts = [each.typed] if each.typed else []
            group.texts.update(texts, (choice.key, choice.text))
            group.free_texts.update(texts, () if declared else (choice.key,))
            group.choices.update((choice.key,) if declared else ())
            continue
        texts = [each.value or ""]
        if each.looked_up and reference.option is None:
            texts += each.looked_up["id"], each.looked_up["name"]
        for text in texts:
            group = group_for(_KINDS.get(each.type, "text"), as_decimal(text))
            group.texts.add(text)
            group.free_texts.add(text)
    return list(groups.values())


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


def compare(lefts: list[ValueGroup], operator: str, rights: list[ValueGroup]) -> bool:
    return any(_compare_groups(left, operator, right) for left, right in product(lefts, rights))


def _compare_groups(left: ValueGroup, operator: str, right: ValueGroup) -> bool:
    kinds = left.kind, right.kind
    if temporal := next((kind for kind in kinds if kind in TEMPORAL), None):
        return "number" not in kinds and _compare_moments(_moments(left, temporal), operator, _moments(right, temporal))
    # Two choices may share a weight and still differ.
    if left.numbers and right.numbers and not (operator == "==" and kinds == ("choice", "choice")):
        return _holds(left.decimals, operator, right.decimals)
    return ("number" not in kinds or right.kind == "quoted") and _holds(left.folded, operator, right.folded)


def _holds(left: _Values, operator: str, right: _Values) -> bool:
    if operator == "==":
        return not left.all.isdisjoint(right.all)
    ends = (left.least, right.greatest) if operator[0] == "<" else (left.greatest, right.least)
    return bool(_ORDER[operator](*ends))


def read_moment(text: str, kind: str) -> date | time | None:
    """Parse a date or time. A plain date stays a date even for a datetime box, since it means the whole day."""
    return (as_temporal(text, "date") if kind == "datetime" else None) or as_temporal(text, kind)


def _moments(group: ValueGroup, kind: str) -> _Moments:
    """Dates and times, grouped by type and by having an offset, because Python cannot order mixed ones."""
    if kind not in group.moments:
        shapes: dict[tuple[type, bool], list[Any]] = {}
        for text in group.texts:
            if (moment := read_moment(text, group.kind if group.kind in TEMPORAL else kind)) is not None:
                shapes.setdefault((type(moment), getattr(moment, "tzinfo", None) is not None), []).append(moment)
        group.moments[kind] = {shape: _Values(moments) for shape, moments in shapes.items()}
    return group.moments[kind]


def _compare_moments(lefts: _Moments, operator: str, rights: _Moments) -> bool:
    for (left_shape, left), (right_shape, right) in product(lefts.items(), rights.items()):
        types = {left_shape[0], right_shape[0]}
        if types == {date, datetime}:
            left, right = left.days, right.days
        elif len(types) > 1:
            continue
        elif left_shape != right_shape:
            # Only one has an offset, so they compare as the clock read where each was written.
            left, right = left.without_offsets, right.without_offsets
        if _holds(left, operator, right):
            return True
    return False
