"""Bounds how fast submissions come through a `submit` token, which may be public."""

import asyncio
from collections import defaultdict, deque
from contextlib import AbstractAsyncContextManager, nullcontext

from formrelay.app.access import Caller
from formrelay.base.clock import MINUTE, Clock
from formrelay.base.errors import TooOften
from formrelay.store.queries.revisions import LARGE_BYTES

_LARGE_AT_ONCE = 2


class RateLimit:
    def __init__(self, clock: Clock, per_minute: int) -> None:
        self._clock = clock
        self._per_minute = per_minute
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
        recent, now = self._recent[caller.token_id], self._clock.now()
        while recent and recent[0] <= now - MINUTE:
            recent.popleft()
        if len(recent) >= self._per_minute:
            raise TooOften(
                f"This token is over the limit of {self._per_minute:,} submissions a minute "
                "(--max-submissions-per-minute). Send this one again shortly."
            )
        recent.append(now)
