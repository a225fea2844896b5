"""Bounds how fast submissions come through a `submit` token, which may be public."""

from collections import defaultdict, deque

from formrelay.clock import MINUTE, Clock
from formrelay.errors import TooOften
from formrelay.relay.access import Caller


class Throttle:
    def __init__(self, clock: Clock, per_minute: int) -> None:
        self._clock = clock
        self._per_minute = per_minute
        self._recent: defaultdict[int | None, deque[int]] = defaultdict(deque)

    def admit(self, caller: Caller) -> None:
        """Call it before the body is read, so that a refusal is cheap."""
        if caller.scope != "submit":
            return
        recent, now = self._recent[caller.token_id], self._clock.now()
        while recent and recent[0] <= now - MINUTE:
            recent.popleft()
        if len(recent) >= self._per_minute:
            raise TooOften(
                f"This token is over the limit of {self._per_minute:,} submissions a minute "
                "(--max-submissions-per-minute). Send this one again shortly."
            )
        recent.append(now)
