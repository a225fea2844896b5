"""Values as a running template holds them, and how each is written as text and as JSON."""

import json
from collections.abc import Iterable
from typing import Any, Self

import msgspec
from jinja2 import ChainableUndefined

from formrelay.payloads.templates.template import TemplateFault

_LONGEST_WHOLE = 1000  # digits. Python refuses to convert much longer ones


class Unanswered(ChainableUndefined):
    """No answer. A sum with it is unanswered too, and it is neither less nor more than anything."""

    __slots__ = ()

    def _same(self, *others: Any) -> Self:
        return self

    def _never(self, other: Any) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _same  # type: ignore[assignment]
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _same  # type: ignore[assignment]
    __neg__ = __pos__ = __abs__ = __round__ = __call__ = _same  # type: ignore[assignment]
    __lt__ = __le__ = __gt__ = __ge__ = _never  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return is_missing(other)

    def __hash__(self) -> int:
        return hash(None)


class Digits(float):
    """A number that is written as it was answered: 1.50 stays 1.50."""

    def __init__(self, digits: str) -> None:
        self._digits = digits

    def __repr__(self) -> str:
        return self._digits


class Encoded(str):
    """What a filter such as `tojson` made of `value`. In that same format, `value` is used, so it is escaped once."""

    value: Any
    formats: tuple[str, ...]

    @classmethod
    def of(cls, text: str, value: Any, *formats: str) -> Self:
        encoded = cls(text)
        encoded.value, encoded.formats = value, formats
        return encoded


def read_json(data: bytes) -> Any:
    return json.loads(data, parse_float=Digits, parse_int=_whole)


def _whole(digits: str) -> int | Digits:
    return Digits(digits) if digits == "-0" or len(digits) > _LONGEST_WHOLE else int(digits)


def is_missing(value: Any) -> bool:
    return value is None or isinstance(value, Unanswered)


def as_text(value: Any) -> str:
    """A value in running text. A list of plain values is joined by commas, and anything deeper is JSON."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, Iterable) and not isinstance(value, dict):
        value = list(value)
        if not any(isinstance(item, (dict, list, tuple)) for item in value):
            return ", ".join(map(as_text, value))
    return as_json(value)


def as_json(value: Any) -> str:
    return _encoder.encode(value).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, Unanswered):
        return None
    if isinstance(value, Digits):
        return msgspec.Raw(repr(value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TemplateFault("it prints something that is not a value. A function needs () after its name.")


_encoder = msgspec.json.Encoder(enc_hook=_plain)
