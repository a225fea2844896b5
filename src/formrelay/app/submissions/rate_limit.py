"""Bounds how many submissions and bytes come through a `submit` token, which may be public."""

import asyncio
from collections import Counter, defaultdict, deque
from contextlib import AbstractAsyncContextManager, nullcontext

from formrelay.app.access import Caller
from formrelay.base.clock import DAY, HOUR, MINUTE, Clock, Stopwatch
from formrelay.base.errors import TooOften
from formrelay.base.limits import Limits, in_units
from formrelay.store.queries.revisions import LARGE_BYTES

_LARGE_AT_ONCE = 2


class RateLimit:
    def __init__(self, clock: Clock, limits: Limits) -> None:
        self._stopwatch = Stopwatch(clock)
        self._per_minute = limits.submissions_per_minute
        self._daily_bytes = limits.daily_token_bytes
        self._bytes: defaultdict[int | None, Counter[int]] = defaultdict(Counter)  # of each token, by the hour
        self._recent: defaultdict[int | None, deque[int]] = defaultdict(deque)
        self._slots: defaultdict[int | None, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_LARGE_AT_ONCE))

    def slot(self, caller: Caller, size: int) -> AbstractAsyncContextManager[None]:
        """A slot to hold while a received request is processed.

        A token's large ones wait on disk, so that a flood of them takes neither the memory nor all the threads.
        """
        return self._slots[caller.token_id] if caller.scope == "submit" and size > LARGE_BYTES else nullcontext()

    def admit(self, caller: Caller) -> None:
        """Count a submission, or refuse it if the token is over its rate. Call it before the body is read."""
        if caller.scope != "submit":
            return
        recent, now = self._recent[caller.token_id], self._stopwatch.elapsed()
        while recent and recent[0] <= now - MINUTE:
            recent.popleft()
        if len(recent) >= self._per_minute:
            raise TooOften(
                f"This token is over the limit of {self._per_minute:,} submissions a minute "
                "(--max-submissions-per-minute). Send this one again shortly."
            )
        recent.append(now)

    def admit_bytes(self, caller: Caller, arrived: int, expected: int = 0) -> None:
        """Count bytes that have arrived, or refuse them if they and those still `expected` are over the day's limit."""
        if caller.scope != "submit":
            return
        by_hour, hour = self._bytes[caller.token_id], self._stopwatch.elapsed() // HOUR
        for past in [each for each in by_hour if each <= hour - DAY // HOUR]:
            del by_hour[past]
        if by_hour.total() + arrived + expected > self._daily_bytes:
            raise TooOften(
                f"This token is over the limit of {in_units(self._daily_bytes)} in 24 hours "
                "(--max-daily-token-bytes). Keep this submission, and send it again later."
            )
        by_hour[hour] += arrived
