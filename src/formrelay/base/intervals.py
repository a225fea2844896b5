"""Lengths of time as people write them: 30s, 15m, 2h or 1d."""

import math
import re

from formrelay.base.errors import BadContent, quoted

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def read_interval(text: str, place: str) -> int:
    """Whole seconds, rounded up."""
    found = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]{1,9})?) ?([smhd])", text.strip().lower())
    if not found or not float(found[1]):
        raise BadContent(f"{place}: {quoted(text)} is not an interval. Write it like 30s, 15m, 2h or 1d.")
    return math.ceil(round(float(found[1]) * _SECONDS[found[2]], 9))


def write_interval(seconds: int) -> str:
    return next(f"{seconds // length}{unit}" for unit, length in _SECONDS.items() if seconds % length == 0)
