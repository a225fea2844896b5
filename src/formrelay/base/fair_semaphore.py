"""Shares a few places for heavy work between owners."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from formrelay.base.errors import Unavailable

_LONGEST_WAIT_SECONDS = 60


class FairSemaphore:
    """A semaphore that gives an owner one place at a time, so one owner's many requests cannot delay the others."""

    def __init__(self, places: int, what: str) -> None:
        self._places = asyncio.Semaphore(places)
        self._owners: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._what = what

    @asynccontextmanager
    async def take(self, owner_id: int) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
                    await held.enter_async_context(self._owners[owner_id])
                    await held.enter_async_context(self._places)
            except TimeoutError:
                raise Unavailable(f"Too many {self._what} are waiting to be made. Try again later.") from None
            yield
