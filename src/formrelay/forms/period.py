"""A period in which submissions were made, for lists and exports."""

import re

from msgspec import Struct

from formrelay.base.clock import parse_moment

_FAR = 2**62
_LOST_PLUS = re.compile(r"(T[0-9:.]+) ([0-9]{2}:?[0-9]{2})$")  # a "+" that is typed into a URL arrives as a space


class Period(Struct, frozen=True):
    since: int = -_FAR  # the first moment in it
    until: int = _FAR  # the first moment after it


def read_period(since: str | None, until: str | None) -> Period:
    """Read two ISO 8601 dates or times. One that is blank leaves its end open."""
    ends = (("since", since), ("until", until))
    return Period(**{name: parse_moment(_LOST_PLUS.sub(r"\1+\2", text), name) for name, text in ends if text})
