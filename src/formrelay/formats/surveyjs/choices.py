"""The choices, rows and scales of a survey's questions, as options."""

from collections.abc import Iterable
from decimal import Decimal
from typing import TypeVar

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.surveyjs.element import Element
from formrelay.formats.surveyjs.values import OTHER, as_key, is_empty
from formrelay.forms.model import Column, Option
from formrelay.forms.values import read_weight

_Part = TypeVar("_Part", Option, Column)

# The key, the switches, and the property and default of the text.
_BUILT_IN = (
    ("none", ("showNoneItem", "hasNone"), "noneText", "None"),
    ("refused", ("showRefuseItem",), "refuseText", "Refuse to answer"),
    ("dontknow", ("showDontKnowItem",), "dontKnowText", "Don't know"),
)


def distinct(parts: Iterable[_Part]) -> tuple[_Part, ...]:
    """Keep the first part of each key. SurveyJS allows a value twice, but a result cannot say which was meant."""
    by_key: dict[str, _Part] = {}
    for part in parts:
        by_key.setdefault(part.key, part)
    return tuple(by_key.values())


def items(element: Element, name: str) -> tuple[Option, ...]:
    """Read a list of options. An item is a value, `"value|text"`, or an object with either or both."""
    options = []
    for item in element.listed(name):
        if isinstance(item, str) and "|" in item:
            item = dict(zip(("value", "text"), item.split("|", 1), strict=True))
        choice = element.with_members(item if isinstance(item, dict) else {"value": item})
        value = choice.members.get("value", choice.text("text"))
        if not is_empty(value):
            key = as_key(value)
            options.append(Option(key, choice.text("text") or key, other=choice.flag("showCommentArea")))
    return distinct(options)


def boolean_options(element: Element) -> tuple[Option, ...]:
    options = []
    for side, default_text in ((True, "Yes"), (False, "No")):
        value = element.members.get(f"value{side}")
        options.append(Option(as_key(side if is_empty(value) else value), element.text(f"label{side}") or default_text))
    return distinct(options)


def scale(options: Iterable[Option]) -> tuple[Column, ...]:
    """Options as the columns of a scale. A value that is a number is also the column's weight."""
    return tuple(Column(option.key, option.text, _weight(option.key)) for option in options)


def _weight(key: str) -> str | None:
    try:
        return read_weight(key, key)
    except BadContent:
        return None


class Choices:
    """Makes the options of one survey, and counts them, since a few bytes can ask for millions."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._made = 0

    def of(self, element: Element, by_name: dict[str, Element]) -> tuple[Option, ...]:
        """An element's options; none if only the browser knows them. `by_name` has the questions it may copy."""
        source, seen = element, set()
        while (name := source.string("choicesFromQuestion")) and name not in seen:
            seen.add(name)
            source = by_name.get(name.removeprefix("panel.").removeprefix("row."), source)
        # An image map's areas were called `imageMap` at first.
        lists = ("areas", "imageMap") if source.type == "imagemap" else ("choices",)
        options = [option for name in lists for option in items(source, name)]
        self.count(len(options), element)
        first, last = source.number("choicesMin") or Decimal(0), source.number("choicesMax") or Decimal(0)
        if last > first:
            options += self._range(first, last, _step(source, "choicesStep"), element)
        for key, switches, text, default_text in _BUILT_IN:
            if element.flag(*switches):
                options.append(Option(key, element.text(text) or default_text))
        if element.flag("showOtherItem", "hasOther"):
            options = [option for option in options if option.key != OTHER]
            options.append(Option(OTHER, element.text("otherText") or "Other (describe)", other=True))
        return distinct(options)

    def rating(self, element: Element) -> tuple[Option, ...]:
        if listed := items(element, "rateValues"):
            return listed
        first, last, count = (element.number(name) for name in ("rateMin", "rateMax", "rateCount"))
        step = _step(element, "rateStep")
        if first is None:
            first = last - step * (count - 1) if count and last is not None else Decimal(1)
        if last is None:
            last = first + step * (count - 1) if count else Decimal(5)
        return self._range(first, last, step, element)

    def count(self, more: int, element: Element) -> None:
        self._made += more
        self._limits.check("options", self._made, f"{element.place}: the number of options")

    def _range(self, first: Decimal, last: Decimal, step: Decimal, element: Element) -> tuple[Option, ...]:
        count = int((last - first) / step) + 1 if last >= first else 0
        self.count(count, element)
        keys = (f"{(first + step * index).normalize():f}" for index in range(count))
        return tuple(Option(key, key) for key in keys)


def _step(element: Element, name: str) -> Decimal:
    return abs(element.number(name) or Decimal(1))
