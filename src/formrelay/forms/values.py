"""Reads numbers, dates, times and places from the text of an answer. The text is always stored as it was written."""

import re
from datetime import date, datetime, time
from decimal import Context, Decimal, InvalidOperation

from formrelay.base.clock import iso_shaped
from formrelay.base.errors import BadContent, quoted
from formrelay.forms.model import BoxInput

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_WEIGHT_LIMIT = Decimal(10) ** 11
_WEIGHT_STEP = Decimal("0.00001")

EXACT_SUMS = Context(prec=200, traps=[])
_SHORT_NUMBER = 16
EXPECTED: dict[BoxInput, str] = {
    "number": "a number, like 21.5",
    "date": "an ISO 8601 date, like 2026-03-02",
    "time": "an ISO 8601 time, like 11:15:00",
    "datetime": "an ISO 8601 date and time, like 2026-03-02T11:15:00+03:00",
    "geo": "a latitude and a longitude, like -1.26 36.79",
}


def as_decimal(text: str) -> Decimal | None:
    if not _NUMBER.fullmatch(text := text.strip()):
        return None
    try:
        return Decimal(text)
    except InvalidOperation:  # an exponent of twenty digits
        return None


def as_temporal(text: str, box_input: str) -> date | time | datetime | None:
    """The meaning of `text` in a `date`, `time` or `datetime` box."""
    kind: type[date | time] = date if box_input == "date" else time if box_input == "time" else datetime
    try:
        return kind.fromisoformat(iso_shaped(text, kind.__name__))
    except ValueError:
        return None


def fits(text: str, box_input: BoxInput) -> bool:
    match box_input:
        case "text":
            return True
        case "number":  # only a long one can have an exponent that is too large
            return (len(text) < _SHORT_NUMBER and bool(_NUMBER.fullmatch(text))) or as_decimal(text) is not None
        case "geo":
            points = [point.replace(",", " ").split() for point in text.split(";") if point.strip()]
            return bool(points) and all(len(point) >= 2 and all(map(_NUMBER.fullmatch, point)) for point in points)
    return as_temporal(text, box_input) is not None


def read_weight(text: str, place: str) -> str:
    """Check a weight, and spell it as a JSON number."""
    weight = as_decimal(text)
    if weight is None or weight.copy_abs() >= _WEIGHT_LIMIT or weight != (rounded := weight.quantize(_WEIGHT_STEP)):
        raise BadContent(
            f"{place}: {quoted(text)} is not a valid weight. "
            "Use a decimal with at most 11 digits before the point and 5 after."
        )
    return format(weight if int(weight.as_tuple().exponent) >= -5 else rounded, "f")
