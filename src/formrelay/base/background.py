"""The work that a running service does by itself, kept in one place so that it can be awaited and stopped."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from formrelay.base.clock import Clock, Timer
from formrelay.base.errors import Unavailable

log = logging.getLogger(__name__)


class Background:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.stopping = False
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def every(self, interval: int, work: Callable[[], Awaitable[None]]) -> "PeriodicTask":
        """Do `work` now, and again `interval` after each time that it ends."""
        task = PeriodicTask(self, interval, work)
        task.run_now()
        return task

    async def until_idle(self) -> None:
        """Return when no background work is running."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def stop(self, grace_seconds: float) -> None:
        """Start nothing more, give what is under way some time to finish, and cancel the rest."""
        self.stopping = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=grace_seconds)
        for task in self._tasks:
            task.cancel()
        await self.until_idle()


class PeriodicTask:
    def __init__(self, background: Background, interval: int, work: Callable[[], Awaitable[None]]) -> None:
        self._background = background
        self._interval = interval
        self._work = work
        self._timer: Timer | None = None
        self._running = False
        self._wanted = False

    def run_now(self) -> None:
        """Run the periodic job now or, if it is running, once more after that."""
        self._wanted = True
        if not self._running and not self._background.stopping:
            self._running = True
            self._background.spawn(self._run())

    async def _run(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._wanted and not self._background.stopping:
            self._wanted = False
            try:
                await self._work()
            except Unavailable as error:
                log.warning("%s must wait: %s", self._work.__qualname__, error)
            except Exception:
                log.exception("%s failed", self._work.__qualname__)
        self._running = False
        clock = self._background.clock
        self._timer = clock.call_at(clock.now() + self._interval, self.run_now)
