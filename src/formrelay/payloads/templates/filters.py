"""The filters that formrelay adds to Jinja's, and those of Jinja's that it changes."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from functools import wraps
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import pass_context
from jinja2.filters import FILTERS as JINJA_FILTERS
from jinja2.filters import do_urlencode, make_attrgetter
from jinja2.runtime import Context
from markupsafe import escape

from formrelay.base.exact_json import Number, number_or_text
from formrelay.forms.values import as_decimal, as_temporal
from formrelay.payloads.templates.template import TemplateFault
from formrelay.payloads.templates.values import Digits, Encoded, Unanswered, as_json, as_text, is_missing

_SLACK = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_TO_NUMBER = ("int", "float", "round", "abs", "filesizeformat")
_ON_TEXT = ("capitalize", "center", "indent", "lower", "replace", "title", "trim", "truncate", "upper", "wordwrap")


def _coordinate(value: Any, position: int) -> Digits | Unanswered:
    """One number of a place's first point."""
    parts = re.split(r"[\s,]+", as_text(value).partition(";")[0].strip())[:2]
    if len(parts) < 2 or any(as_decimal(part) is None for part in parts):
        return Unanswered()
    digits = parts[position]
    return Digits(digits if isinstance(number_or_text(digits), Number) else str(as_decimal(digits)))


def _date(value: Any, format: str = "%Y-%m-%d", zone: str | None = None) -> Any:
    """A date or time in another layout. Text that is neither stays as it is, since field data need not fit its form."""
    try:
        target = ZoneInfo(zone) if zone else None
    except (LookupError, ValueError, OSError):
        raise TemplateFault('the filter date needs a time zone such as "Africa/Nairobi" or "UTC".') from None
    readings = (as_temporal(as_text(value).strip(), kind) for kind in ("date", "datetime", "time"))
    moment: date | time | None = next((each for each in readings if each is not None), None)
    if moment is None:
        return value
    if isinstance(moment, datetime) and target and moment.tzinfo:
        moment = moment.astimezone(UTC).astimezone(target)
    return moment.strftime(format)


def _keeping_unanswered(name: str) -> Callable[..., Any]:
    """One of Jinja's filters, changed so that no answer stays no answer, and does not become 0 or empty text."""
    original: Callable[..., Any] = JINJA_FILTERS[name]
    at = int(name in ("replace", "truncate", "wordwrap"))  # Jinja passes these its own state first

    @wraps(original)
    def changed(*arguments: Any, **named: Any) -> Any:
        value, others = arguments[at], arguments[at + 1 :]
        if not is_missing(value):
            return original(*arguments[:at], as_text(value) if name in _ON_TEXT else value, *others, **named)
        return named.get("default", others[0] if others else value) if name in ("int", "float") else value

    return changed


def _passing_over_unanswered(name: str) -> Callable[..., Any]:
    """One of Jinja's filters over a list, changed so that one unanswered entry does not spoil its result."""
    original: Callable[..., Any] = JINJA_FILTERS[name]

    @pass_context
    def changed(context: Context, items: Any, *others: Any, **named: Any) -> Any:
        environment = context.environment
        attribute = others[0] if name == "sum" and others else named.get("attribute")
        value_of = make_attrgetter(environment, attribute)
        items = [items] if isinstance(items, str) else items
        answered = [item for item in items if not is_missing(value_of(item))]
        return original(context.eval_ctx if name == "join" else environment, answered, *others, **named)

    return changed


def _tojson(value: Any, indent: int | None = None) -> Encoded:
    return Encoded.of(as_json(value), value, "json")


def _escape(value: Any) -> Encoded:
    return Encoded.of(escape(as_text(value)), value, "xml")


def _urlencode(value: Any) -> Encoded:
    return Encoded.of(do_urlencode(value if isinstance(value, dict) else as_text(value)), value, "url", "form")


FILTERS: dict[str, Callable[..., Any]] = {name: _keeping_unanswered(name) for name in (*_TO_NUMBER, *_ON_TEXT)} | {
    **{name: _passing_over_unanswered(name) for name in ("sum", "min", "max", "join")},
    "lat": lambda value: _coordinate(value, 0),
    "lon": lambda value: _coordinate(value, 1),
    "date": _date,
    "slack": lambda value: value if is_missing(value) else as_text(value).translate(_SLACK),
    "string": lambda value: value if is_missing(value) else str.__str__(as_text(value)),
    "tojson": _tojson,
    "urlencode": _urlencode,
    "escape": _escape,
    "e": _escape,
    "safe": lambda value: value,
}
REMOVED = ("attr", "pprint", "random")  # they reach Python's objects, or would make two attempts differ
