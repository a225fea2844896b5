"""The retry schedule: a pure function of a destination's kind, the attempts so far and the last outcome."""

from collections.abc import Sequence
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Literal

from msgspec import Struct

from formrelay.base.clock import HOUR, MINUTE, SECOND

SENDER_WAITS = tuple(minutes * MINUTE for minutes in (1, 5, 25, *[30] * 48))
TRIGGER_WAITS = tuple(minutes * MINUTE for minutes in (1, 5, 20, 60, 240))
MOST_SERVER_ERRORS = 10
PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
LONGEST_RETRY_AFTER = 6 * HOUR


class Outcome(Struct, frozen=True):
    """How one attempt ended."""

    status: int | None = None  # of HTTP, or with `ftp` the last reply code
    error: str | None = None  # in plain words, where there is no status. It holds no secret, path or query
    response: str | None = None  # the first 4 KiB of the reply
    retry_after: str | None = None  # the header, as it came
    ftp: bool = False
    forbidden: bool = False  # the address rule refused the connection

    @property
    def is_server_error(self) -> bool:
        return self.status == 500 and not self.ftp


class Verdict(Struct, frozen=True):
    action: Literal["deliver", "retry", "fail", "hold"]
    wait: int = 0


def succeeded(kind: str, outcome: Outcome) -> bool:
    return outcome.status == 200 if kind == "trigger" else 200 <= (outcome.status or 0) < 300


def judge(
    kind: str, outcome: Outcome, *, attempts: int, server_errors: int, custom: Sequence[float] | None, now: int
) -> Verdict:
    """`attempts` and `server_errors` count this schedule's attempts and 500 replies, `outcome` included."""
    if succeeded(kind, outcome):
        return Verdict("deliver")
    if kind == "sender" and not _may_pass(outcome):
        return Verdict("fail")
    if kind == "sender" and custom is None and server_errors >= MOST_SERVER_ERRORS:
        return Verdict("fail")
    standard = TRIGGER_WAITS if kind == "trigger" else SENDER_WAITS
    waits = standard if custom is None else [round(seconds * SECOND) for seconds in custom]
    if attempts > len(waits):
        return Verdict("hold" if kind == "trigger" else "fail")
    return Verdict("retry", max(waits[attempts - 1], _asked_wait(outcome, now) if kind == "sender" else 0))


def _may_pass(outcome: Outcome) -> bool:
    if outcome.status is None:
        return not outcome.forbidden
    return outcome.status < 500 if outcome.ftp else outcome.status in PASSING_STATUSES


def _asked_wait(outcome: Outcome, now: int) -> int:
    if outcome.retry_after is None or outcome.status not in (429, 503):
        return 0
    text = outcome.retry_after.strip()
    try:
        if text.isascii() and text.isdigit():
            wait = float(text) * SECOND
        else:
            moment = parsedate_to_datetime(text)
            wait = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND - now
    except (ValueError, OverflowError):
        return 0
    return round(min(wait, LONGEST_RETRY_AFTER))
