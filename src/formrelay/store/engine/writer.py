"""Group commit: changes that arrive during one commit share the next. Each has a savepoint to fall back to."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from formrelay.base.errors import Unavailable
from formrelay.store.engine.backend import Backend, Busy
from formrelay.store.engine.transaction import Effects, FormCache, Transaction

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_LARGEST_GROUP = 200
_LOCK_TIMEOUT_SECONDS = 5
_LOCK_POLL_SECONDS = 0.005


class Change(Struct):
    owner_id: int
    apply: Callable[[Transaction], Any]
    slow: bool
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None
    effects: Effects | None = None


class Writer:
    def __init__(self, backend: Backend, form_cache: FormCache, committed: Callable[[Effects], None]) -> None:
        self.failing = False
        self.log_needs_purge = False
        self.turn = asyncio.Lock()  # held for each group; other work on the database's file takes it to come between
        self._backend = backend
        self._form_cache = form_cache
        self._committed = committed
        self._waiting: deque[Change] = deque()
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "formrelay-writer")
        self._connection: Any = None

    def submit(self, change: Change) -> None:
        self._waiting.append(change)
        if self._task is None:
            self._task = asyncio.create_task(self._drain())

    async def in_thread(self, work: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def until_idle(self) -> None:
        if self._task:
            await self._task

    def close(self) -> None:
        self._thread.shutdown()
        self._disconnect()

    async def _drain(self) -> None:
        while self._waiting:
            group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]
            try:
                async with self.turn:
                    await self._write_when_free(group)
            except Exception as error:
                self._fail(group, error)
            for change in group:
                self._finish(change)
        self._task = None

    async def _write_when_free(self, group: list[Change]) -> None:
        if not self._backend.embedded:
            # In one go: other nodes wait for these locks, and must not wait for this node's event loop too.
            await self.in_thread(partial(self._apply_and_commit, group))
            return
        deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
        while True:
            try:
                if not any(change.slow for change in group):
                    # In a thread each statement would wait its turn for the interpreter, which takes far longer
                    # than the statement. Only the commit waits for the disk.
                    self._apply(group)
                else:
                    await self.in_thread(partial(self._apply, group))
                break
            except Busy:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        await self.in_thread(partial(self._commit, any(each.effects and each.effects.erased for each in group)))

    def _apply_and_commit(self, group: list[Change]) -> None:
        self._apply(group)
        self._commit(purge=False)

    def _begin(self, owner_ids: set[int]) -> Any:
        if self._connection:
            try:
                self._backend.begin_write(self._connection, owner_ids)
                return self._connection
            except Exception:
                if not getattr(self._connection, "closed", False):
                    raise
                self._disconnect()  # it went stale while it lay idle, and nothing was begun
        self._connection = self._backend.connect()
        self._backend.begin_write(self._connection, owner_ids)
        return self._connection

    def _apply(self, group: list[Change]) -> None:
        connection = self._begin({change.owner_id for change in group})
        for change in group:
            tx = Transaction(connection, self._backend.dialect, self._form_cache)
            connection.execute("SAVEPOINT change")
            try:
                change.result, change.effects = change.apply(tx), tx.effects
            except Exception as error:
                if self._backend.outage(error):
                    raise
                change.error = error
                connection.execute("ROLLBACK TO change")
            connection.execute("RELEASE change")

    def _commit(self, purge: bool) -> None:
        self._connection.execute("COMMIT")
        if purge:
            self.log_needs_purge = not self._backend.purge_log(self._connection)

    def _fail(self, group: list[Change], error: Exception) -> None:
        # Closing rolls back whatever state the failure left. A cached form may be one that was never committed.
        self._disconnect()
        self._form_cache.clear()
        reason = "another program has locked the database" if isinstance(error, Busy) else self._backend.outage(error)
        if reason and not self.failing:
            log.error("Nothing can be stored: %s.", reason)
        self.failing = True
        for change in group:
            change.effects = None
            change.error = Unavailable(f"Nothing can be stored now: {reason}. Try again later.") if reason else error

    def _finish(self, change: Change) -> None:
        if change.effects:
            self._committed(change.effects)
        if change.done.cancelled():
            return
        if change.error:
            change.done.set_exception(change.error)
        else:
            change.done.set_result(change.result)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
