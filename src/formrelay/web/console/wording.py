"""Numbers, times, outcomes and payloads as people read them. Most of these are the templates' filters."""

import re

import msgspec
from lxml import etree

from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, as_datetime
from formrelay.base.plurals import counted
from formrelay.destinations.registry import describe_status
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.scans import MOST_COUNTED

_MOST_SHOWN = 100_000
_IN_THE_CONSOLE = {
    "--encoding": "“Encoding”",
    "--id": "“Id column”",
    "--name": "“Name pattern”",
    "--language": "“Language”",
    "--prune": "“Remove what the files lack”",
    "first, with: formrelay model add KEY FILE": "first, under “Data models”.",
    "add ?erase=true, or --erase on the command line": "choose to remove the form again",
}
_OUTSIDE = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, _IN_THE_CONSOLE))})\b")


def number(amount: int) -> str:
    return f"{amount:,}"


def so_far(amount: int) -> str:
    """A count that may have stopped early."""
    return f"Over {MOST_COUNTED:,}" if amount > MOST_COUNTED else number(amount)


def duration(milliseconds: int) -> str:
    for least, unit, noun in ((2 * DAY, DAY, "day"), (2 * HOUR, HOUR, "hour"), (MINUTE, MINUTE, "minute")):
        if milliseconds >= least:
            return counted(round(milliseconds / unit), noun)
    return counted(max(0, milliseconds) // SECOND, "second")


def from_now(moment: int, now: int) -> str:
    if moment > now:
        return f"in {duration(max(moment - now, SECOND))}"
    return "just now" if now - moment < MINUTE else f"{duration(now - moment)} ago"


def utc(moment: int) -> str:
    at = as_datetime(moment)
    return f"{at.day} {at:%b %Y, %H:%M:%S} UTC"


def outcome(attempt: Attempt, url: str) -> str:
    if attempt.error:
        return attempt.error[0].upper() + attempt.error[1:]
    return "Accepted" if attempt.status is None else f"Answered {describe_status(attempt.status, url)}"


def readable(payload: bytes, format: str) -> str:
    """A payload with indentation, or its beginning if it is too long for a page."""
    if len(payload) > _MOST_SHOWN:
        return f"{payload[:_MOST_SHOWN].decode(errors='ignore')}\n… and {len(payload) - _MOST_SHOWN:,} more bytes"
    if format == "xml":
        return etree.tostring(etree.fromstring(payload), encoding="unicode", pretty_print=True)
    return (msgspec.json.format(payload) if format == "json" else payload).decode(errors="replace")


def without_flags(message: str) -> str:
    """Where a message names a flag or a command, the console has a box or a page."""
    return _OUTSIDE.sub(lambda found: _IN_THE_CONSOLE[found[1]], message)
