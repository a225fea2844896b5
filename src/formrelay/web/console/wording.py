"""Numbers and times as people read them. These are the templates' filters."""

from formrelay.clock import DAY, HOUR, MINUTE, SECOND, as_datetime


def number(amount: int) -> str:
    return f"{amount:,}"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def duration(milliseconds: int) -> str:
    for least, unit, noun in ((2 * DAY, DAY, "day"), (2 * HOUR, HOUR, "hour"), (MINUTE, MINUTE, "minute")):
        if milliseconds >= least:
            return count(round(milliseconds / unit), noun)
    return count(max(0, milliseconds) // SECOND, "second")


def from_now(moment: int, now: int) -> str:
    if moment > now:
        return f"in {duration(max(moment - now, SECOND))}"
    return "just now" if now - moment < MINUTE else f"{duration(now - moment)} ago"


def utc(moment: int) -> str:
    at = as_datetime(moment)
    return f"{at.day} {at:%b %Y, %H:%M:%S} UTC"
