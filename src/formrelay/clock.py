"""Time. Inside formrelay a moment is a whole number of milliseconds since 1970, UTC."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

from formrelay.errors import BadContent, quoted

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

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


def as_datetime(moment: int) -> datetime:
    return _EPOCH + moment * _MILLISECOND


def iso(moment: int) -> str:
    return as_datetime(moment).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def optional_iso(moment: int | None) -> str | None:
    return None if moment is None else iso(moment)


def iso_seconds(moment: int) -> str:
    return as_datetime(moment).isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_moment(text: str, place: str) -> int:
    """Read an ISO 8601 date or time. One with no offset is UTC."""
    try:
        parsed = datetime.fromisoformat(text.strip())
        return (parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC) - _EPOCH) // _MILLISECOND
    except (ValueError, OverflowError):
        raise BadContent(f"{place}: {quoted(text)} is no ISO 8601 time. Write it like 2026-03-02T11:15:00Z.") from None
