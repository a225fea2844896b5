"""Time. Inside formrelay a moment is a whole number of milliseconds since 1970, UTC."""

import asyncio
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Protocol

from formrelay.base.errors import BadContent, quoted

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# `fromisoformat` skips characters that it does not expect, and so would read 1701011200 as a day in 1701.
_DATE = r"[0-9]{4}(-[0-9]{2}-[0-9]{2}|[0-9]{4}|-W[0-9]{2}(-[0-9])?|W[0-9]{2,3})"
_TIME = r"[0-9]{2}(:?[0-9]{2}(:?[0-9]{2}([.,][0-9]+)?)?)?( ?(Z|[+-][0-9]{2}(:?[0-9]{2}){0,2}))?"
_ISO_SHAPES = {
    "date": re.compile(_DATE),
    "time": re.compile(f"T?{_TIME}"),
    "datetime": re.compile(f"{_DATE}([T ]{_TIME})?"),
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real clock. Everything that is scheduled asks one of these, so that tests can bring their own."""

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def call_at(self, moment: int, callback: Callable[[], None]) -> Timer:
        return asyncio.get_running_loop().call_later(max(0, moment - self.now()) / SECOND, callback)


class Stopwatch:
    """Elapsed time, for limits on rates. It follows a clock, but keeps running forward when that is set back."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._elapsed = 0
        self._last = clock.now(), time.monotonic()

    def elapsed(self) -> int:
        (before, steady_before), (now, steady) = self._last, (self._clock.now(), time.monotonic())
        self._elapsed += now - before if now >= before else round((steady - steady_before) * SECOND)
        self._last = now, steady
        return self._elapsed


def as_datetime(moment: int) -> datetime:
    return _EPOCH + moment * _MILLISECOND


def iso(moment: int) -> str:
    return f"{_iso_second(moment // SECOND)}.{moment % SECOND:03}Z"


def optional_iso(moment: int | None) -> str | None:
    return None if moment is None else iso(moment)


def iso_seconds(moment: int) -> str:
    return _iso_second(moment // SECOND) + "Z"


@lru_cache(16)
def _iso_second(second: int) -> str:
    return as_datetime(second * SECOND).isoformat(timespec="seconds").removesuffix("+00:00")


def iso_shaped(text: str, kind: str) -> str:
    """Prepare the text of a date, time or datetime for `fromisoformat`. Raises `ValueError`."""
    if not _ISO_SHAPES[kind].fullmatch(text := text.strip().upper()):
        raise ValueError(f"no ISO 8601 {kind}")
    return text


def parse_moment(text: str, place: str) -> int:
    """Read an ISO 8601 date or time. One with no offset is UTC."""
    try:
        parsed = datetime.fromisoformat(iso_shaped(text, "datetime"))
        return (parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC) - _EPOCH) // _MILLISECOND
    except (ValueError, OverflowError):
        raise BadContent(
            f"{place}: {quoted(text)} is not an ISO 8601 time. Write it like 2026-03-02T11:15:00Z."
        ) from None
