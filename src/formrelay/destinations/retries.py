"""What follows an attempt. A type of destination classes each result, and its schedule only counts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from formrelay.base.clock import HOUR, MINUTE, SECOND
from formrelay.net.outcomes import Outcome

Verdict = Literal["delivered", "retry", "permanent", "later"]
"""With `later`, no attempt was made, and none may be for `Result.least_wait`."""
LONGEST_LATER = HOUR


class Result(Struct, frozen=True):
    """How one attempt at one message ended."""

    verdict: Verdict
    status: int | None = None  # the protocol's reply code, if it has one
    error: str | None = None  # needed for a failure with no status. It is logged, so it holds no secret or answer
    response: str | None = None  # the start of the receiver's reply, cut by `kept_text`
    least_wait: int = 0  # how long the receiver asked to be left alone
    server_error: bool = False  # it counts towards `RetrySchedule.most_server_errors`
    unanswered: bool = False  # the request may have gone out, and the receiver may still act on it

    @classmethod
    def of(cls, verdict: Verdict, outcome: Outcome) -> "Result":
        return cls(verdict, outcome.status, outcome.error, outcome.response, unanswered=outcome.unanswered)


class Decision(Struct, frozen=True):
    """What happens to a delivery after an attempt."""

    action: Literal["deliver", "retry", "fail", "hold", "later"]
    wait: int = 0


class RetrySchedule(Struct, frozen=True):
    waits: tuple[int, ...]
    then: Literal["fail", "hold", "repeat"]  # after the waits: the error queue, a held queue, or the last wait again
    most_server_errors: int | None = None

    def decide(self, result: Result, attempts: int, server_errors: int, custom: Sequence[float] | None) -> Decision:
        """`attempts` and `server_errors` include `result`. `custom` is the destination's own waits, in seconds."""
        if result.verdict == "later":
            return Decision("later", min(result.least_wait, LONGEST_LATER))
        if result.verdict != "retry":
            return Decision("deliver" if result.verdict == "delivered" else "fail")
        give_up = Decision("hold" if self.then == "hold" else "fail")
        if custom is None and self.most_server_errors and server_errors >= self.most_server_errors:
            return give_up
        waits = self.waits if custom is None else [round(seconds * SECOND) for seconds in custom]
        if attempts > len(waits) and (custom is not None or self.then != "repeat"):
            return give_up
        return Decision("retry", max(waits[min(attempts, len(waits)) - 1], result.least_wait))


RETRY_WITHOUT_END = RetrySchedule(tuple(minutes * MINUTE for minutes in (1, 5, 25, 30)), "repeat")
RETRY_FOR_A_DAY = RetrySchedule(tuple(minutes * MINUTE for minutes in (1, 5, 25, *[30] * 48)), "fail", 10)
