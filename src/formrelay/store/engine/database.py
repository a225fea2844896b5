"""The one way to read and change what is stored."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from formrelay.base.caches import SizedCache
from formrelay.base.errors import FormrelayError
from formrelay.store.engine.backend import NO_OWNER as NO_OWNER
from formrelay.store.engine.backend import Backend, Busy, unreadable
from formrelay.store.engine.look_ups import LookUps
from formrelay.store.engine.transaction import Effects, FormCache, Transaction
from formrelay.store.engine.writer import FollowUp, NotTogether, Together, Writer
from formrelay.store.queries import actions, installation
from formrelay.store.queries.forms import StoredForm

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_Key = TypeVar("_Key", bound=Hashable)
_Item = TypeVar("_Item")
Guard = Callable[[Callable[[Transaction], Any], Transaction], Any]

_READER_THREADS = 4
_SLICE_SECONDS = 0.005
_FORM_CACHE_BYTES = 12 * 1024 * 1024  # as stored; decoded, a form takes about eight times as much
_NAMED_FORMS_BYTES = 1024 * 1024
_SCRUB_PATIENCE_SECONDS = 3


class Database:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.listeners: list[Callable[[Effects], None]] = []  # told of each change after its commit
        self.scrubs_at_close = False
        self._scrub_position: int | None = None  # where the scrubbing of the file continues, if it has begun
        self.form_cache = FormCache(_FORM_CACHE_BYTES)
        # By owner, the version of its settings, and a form's key or number.
        self.named_forms: SizedCache[tuple[int, int | None, str], StoredForm] = SizedCache(_NAMED_FORMS_BYTES)
        self._writer = Writer(backend, self.form_cache, self._committed)
        self._look_ups = LookUps(backend, self.form_cache)
        self._readers = ThreadPoolExecutor(_READER_THREADS, "formrelay-reader")
        self._slow_readers = ThreadPoolExecutor(_READER_THREADS, "formrelay-slow-reader")  # intake never waits for them
        self._computers = ThreadPoolExecutor(2, "formrelay-compute")
        self._computing_for: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._idle_connections: list[Any] = []
        # By task, since a context variable would pass to the runners that a change starts.
        self._guards: dict[asyncio.Task[Any] | None, Guard] = {}

    async def read(self, query: Callable[[Transaction], _T], *, slow: bool = False) -> _T:
        """Run a query on one snapshot. `slow` keeps one that may take over a millisecond or two off the event loop."""
        if self.backend.embedded and not slow:
            return self.read_blocking(query)
        threads = self._slow_readers if slow else self._readers
        return await asyncio.get_running_loop().run_in_executor(threads, self.read_blocking, query)

    def look_up(
        self, find_all: Callable[[Transaction, list[_Key]], Mapping[_Key, _T]], key: _Key
    ) -> Awaitable[_T | None]:
        """What `find_all` gives for one key. It runs once for all the keys that wait, and not on one snapshot."""
        return self._look_ups.ask(find_all, key)

    async def read_if_needed(self, query: Callable[[Transaction], _T], *, slow: bool = False) -> _T:
        """`read`, for a query that mostly needs nothing but cached forms. It starts again if it does need more."""
        if not slow:
            try:
                return query(Transaction(_NO_CONNECTION, self.backend.dialect, self.form_cache))
            except _NeedsDatabase:
                pass
        return await self.read(query, slow=slow)

    def read_blocking(self, query: Callable[[Transaction], _T]) -> _T:
        connection = None
        try:
            connection = self._reading_connection()
            try:
                return query(Transaction(connection, self.backend.dialect, self.form_cache))
            finally:
                connection.execute("COMMIT")  # after a ROLLBACK, psycopg forgets its prepared statements
                self._idle_connections.append(connection)
                connection = None
        except Exception as error:
            if reason := self.backend.outage(error):
                raise unreadable(reason) from error
            raise
        finally:
            if connection:
                connection.close()

    def _reading_connection(self) -> Any:
        with suppress(IndexError):
            connection = self._idle_connections.pop()
            try:
                return self._begin_read(connection)
            except Exception:  # it went stale while it lay idle, and so will the others have
                self._close_idle_connections()
        return self._begin_read(self.backend.connect())

    def _begin_read(self, connection: Any) -> Any:
        try:
            self.backend.begin_read(connection)
        except Exception:
            connection.close()
            raise
        return connection

    def _close_idle_connections(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    async def write(self, owner_id: int, change: Callable[[Transaction], _T], *, slow: bool = False) -> _T:
        """Make a change and return when it is on disk. It is made whole or not at all, even if the caller is cancelled.

        After `Unavailable` from PostgreSQL it may have been made all the same: the reply to a commit can be lost.
        The change may be undone and run again (see `Transaction.compute`), so it must have no other effects.
        """
        computed: dict[Hashable, Any] = {}
        while True:
            try:
                return await self._write_once(owner_id, partial(_postponing, change, computed), slow)
            except _Postponed as postponed:
                async with self._computing_for[owner_id]:  # so that one owner never has all the threads
                    for key, work in postponed.work.items():
                        computed[key] = await asyncio.get_running_loop().run_in_executor(self._computers, work)

    async def write_together(
        self,
        owner_id: int,
        change_all: Callable[[Transaction, list[_Item]], Sequence[_T | FormrelayError]],
        item: _Item,
        *,
        last: bool = False,
    ) -> _T:
        """`write`, for a frequent kind of change. `change_all` is called once, with all such items of one commit.

        It returns each item's result, or its refusal if it has written nothing for it. If it raises, that owner's
        items are written one by one instead. With `last`, it sees what the commit's other kinds of change have done.
        """
        if not (self._guards and asyncio.current_task() in self._guards):
            try:
                return _unless_refused(await self._writer.submit(owner_id, Together(change_all, last), item=item))
            except NotTogether:
                pass
        return await self.write(owner_id, lambda tx: _unless_refused(change_all(tx, [item])[0]))

    def before_each_commit(self, follow_up: FollowUp) -> None:
        self._writer.follow_up = follow_up

    async def _write_once(self, owner_id: int, change: Callable[[Transaction], _T], slow: bool) -> _T:
        apply = partial(_erasing_outcomes, owner_id, change)
        if guard := self._guards.get(asyncio.current_task()):
            apply = partial(guard, apply)
        return await self._writer.submit(owner_id, apply, slow=slow)

    @contextmanager
    def guarding_writes(self, guard: Guard) -> Iterator[None]:
        """Inside the block, each change of the current task is made by `guard`, in that change's transaction."""
        task = asyncio.current_task()
        self._guards[task] = guard
        try:
            yield
        finally:
            del self._guards[task]

    async def write_in_slices(self, owner_id: int, step: Callable[[Transaction], bool]) -> None:
        """Repeat `step` until it returns false, a few milliseconds to a transaction, so that intake continues."""

        def run_slice(tx: Transaction) -> bool:
            deadline = time.perf_counter() + _SLICE_SECONDS
            while (more := step(tx)) and time.perf_counter() < deadline:
                pass
            return more

        while await self.write(owner_id, run_slice):
            pass

    async def check_health(self) -> None:
        """Raise `Unavailable` if nothing could be stored now. It writes only to see whether an outage has ended."""
        if self._writer.failing:
            await self.write(NO_OWNER, lambda tx: installation.put(tx, "recovered_at", str(time.time())))
            self._writer.failing = False
        else:
            await self.read(lambda tx: installation.get(tx, "key"))

    async def finish_erasing(self) -> None:
        """Continue to purge the database's log and to scrub its file. A long reader such as a backup delays both."""

        def ask_for_purge(tx: Transaction) -> None:
            tx.effects.erased = True

        if self._writer.log_needs_purge:
            await self.write(NO_OWNER, ask_for_purge)
        with suppress(Busy):
            await self._continue_scrubbing()

    def begin_scrubbing(self) -> None:
        """Have `finish_erasing` go through the database's file, and overwrite what deletions have left in it."""
        if self._scrub_position is None:
            self._scrub_position = 0

    async def _continue_scrubbing(self) -> None:
        while self._scrub_position is not None:
            async with self._writer.turn:
                self._scrub_position = await self._writer.in_thread(partial(self.backend.scrub, self._scrub_position))

    async def _scrub_all(self) -> None:
        log.info("Overwriting what deletions left in the database. This reads its whole file once.")
        self._scrub_position, stuck_at, deadline = 0, None, 0.0
        while self._scrub_position is not None:
            try:
                await self._continue_scrubbing()
            except Busy:
                if self._scrub_position != stuck_at:
                    stuck_at, deadline = self._scrub_position, time.monotonic() + _SCRUB_PATIENCE_SECONDS
                elif time.monotonic() > deadline:
                    log.warning("The database is in use or cannot be written. The server finishes that when it runs.")
                    return
                await asyncio.sleep(_SLICE_SECONDS)

    async def close(self) -> None:
        await self._writer.until_idle()
        if self.scrubs_at_close and self.backend.embedded:
            await self._scrub_all()
        self._writer.close()
        self._look_ups.close()
        self._readers.shutdown()
        self._computers.shutdown(wait=False)
        self._slow_readers.shutdown()
        self._close_idle_connections()
        self.backend.close()
        await self.backend.leases.leave()

    def _committed(self, effects: Effects) -> None:
        self.scrubs_at_close |= effects.erased
        for listener in self.listeners:
            listener(effects)


class _NeedsDatabase(Exception):
    pass


class _NoConnection:
    def execute(self, *_: Any) -> None:
        raise _NeedsDatabase


_NO_CONNECTION = _NoConnection()


def _unless_refused(result: _T | FormrelayError) -> _T:
    if isinstance(result, FormrelayError):
        raise result
    return result


class _Postponed(Exception):
    def __init__(self, work: dict[Hashable, Callable[[], Any]]) -> None:
        self.work = work


def _postponing(change: Callable[[Transaction], _T], computed: dict[Hashable, Any], tx: Transaction) -> _T:
    """Make a change, or undo it if it continued with a stand-in for some result."""
    tx.computed = computed
    try:
        return change(tx)
    finally:
        if tx.postponed:
            raise _Postponed(tx.postponed)


def _erasing_outcomes(owner_id: int, change: Callable[[Transaction], _T], tx: Transaction) -> _T:
    """Make a change. If it erases personal data, the console's stored replies go too, since any may show that data."""
    result = change(tx)
    if tx.effects.erased:
        actions.erase_outcomes(tx, owner_id)
    return result
