"""What follows an attempt. A type of destination classes each result, and its schedule only counts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from formrelay.base.clock import MINUTE, SECOND
from formrelay.net.outcomes import Outcome

Verdict = Literal["delivered", "retry", "permanent"]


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

    action: Literal["deliver", "retry", "fail", "hold"]
    wait: int = 0


class RetrySchedule(Struct, frozen=True):
    waits: tuple[int, ...]
    then: Literal["fail", "hold"]  # when the waits are used up: move to the error queue, or hold the queue
    most_server_errors: int | None = None

    def decide(self, result: Result, attempts: int, server_errors: int, custom: Sequence[float] | None) -> Decision:
        """`attempts` and `server_errors` include `result`. `custom` is the destination's own waits, in seconds."""
        if result.verdict != "retry":
            return Decision("deliver" if result.verdict == "delivered" else "fail")
        if custom is None and self.most_server_errors and server_errors >= self.most_server_errors:
            return Decision(self.then)
        waits = self.waits if custom is None else [round(seconds * SECOND) for seconds in custom]
        if attempts > len(waits):
            return Decision(self.then)
        return Decision("retry", max(waits[attempts - 1], result.least_wait))


RETRY_FOR_A_DAY = RetrySchedule(tuple(minutes * MINUTE for minutes in (1, 5, 25, *[30] * 48)), "fail", 10)
