"""Group commit: changes that arrive during one commit share the next. Each has a savepoint to fall back to.

Changes of one frequent kind, such as new submissions, are made together, so that they share their statements too.
"""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.store.engine.backend import Backend, Busy
from formrelay.store.engine.kept_settings import KeptSettings
from formrelay.store.engine.transaction import COMPUTING_SECONDS, Effects, FormCache, Transaction

log = logging.getLogger(__name__)

_T = TypeVar("_T")
FollowUp = Callable[[list[Effects]], Callable[[Transaction], None] | None]
"""Given the effects of a commit's changes, a further change for that commit. If it fails, it alone is undone."""

_LARGEST_GROUP = 400
_MOST_COMPUTING_SECONDS = 0.2
_LOCK_TIMEOUT_SECONDS = 5
_LOCK_POLL_SECONDS = 0.005


class Together(Struct, frozen=True):
    """A kind of change that is made for many items at once. See `Database.write_together`."""

    change_all: Callable[[Transaction, list[Any]], Sequence[Any]]
    last: bool

    def apply(self, items: list[Any], tx: Transaction) -> Sequence[Any]:
        return self.change_all(tx, items)


class NotTogether(Exception):
    """Changes could not be made together, and were undone."""


class Change(Struct):
    owner_id: int
    apply: Callable[[Transaction], Any] | Together
    slow: bool
    done: asyncio.Future[Any]
    item: Any  # what a change that is made together is about
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, backend: Backend, form_cache: FormCache, committed: Callable[[Effects], None]) -> None:
        self.failing = False
        self.log_needs_purge = False
        self.turn = asyncio.Lock()  # held for each group; other work on the database's file takes it to come between
        self.follow_up: FollowUp = lambda effects: None
        self._effects: list[Effects] = []  # of the group that is being written
        self._kept_settings = KeptSettings()
        self._backend = backend
        self._form_cache = form_cache
        self._committed = committed
        self._waiting: deque[Change] = deque()
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "formrelay-writer")
        self._connection: Any = None

    def submit(
        self, owner_id: int, apply: Callable[[Transaction], _T] | Together, *, slow: bool = False, item: Any = None
    ) -> asyncio.Future[_T]:
        done: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        self._waiting.append(Change(owner_id, apply, slow, done, item))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return done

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
            effects, self._effects = self._effects, []
            for each in effects:
                self._committed(each)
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
                    self._begin_and_apply(group)
                else:
                    await self.in_thread(partial(self._begin_and_apply, group))
                break
            except Busy:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        await self.in_thread(partial(self._commit, any(each.erased for each in self._effects)))

    def _begin_and_apply(self, group: list[Change]) -> None:
        owner_ids = {change.owner_id for change in group}
        self._begin(owner_ids)
        self._apply(group, owner_ids)

    def _apply_and_commit(self, group: list[Change]) -> None:
        owner_ids = {change.owner_id for change in group}
        self._begin(owner_ids)
        # Changes that came while the locks were awaited join in. Else they would sit out the other nodes' turns again.
        while self._waiting and self._waiting[0].owner_id in owner_ids and len(group) < _LARGEST_GROUP:
            group.append(self._waiting.popleft())
        self._apply(group, owner_ids)
        self._commit(purge=False)

    def _begin(self, owner_ids: set[int]) -> None:
        if self._connection:
            try:
                self._backend.begin_write(self._connection, owner_ids)
                return
            except Exception:
                if not getattr(self._connection, "closed", False):
                    raise
                self._disconnect()  # it went stale while it lay idle, and nothing was begun
        self._connection = self._backend.connect("writing")
        self._backend.begin_write(self._connection, owner_ids)

    def _apply(self, group: list[Change], owner_ids: set[int]) -> None:
        self._kept_settings.begin(owner_ids)
        kinds: defaultdict[Together, list[Change]] = defaultdict(list)
        for change in group:
            if isinstance(change.apply, Together):
                kinds[change.apply].append(change)
            else:
                change.result, change.error = self._try(change.apply, [change.owner_id])
        for kind in sorted(kinds, key=lambda each: each.last):
            self._apply_together(kind, kinds[kind])
        if follow_up := self.follow_up(self._effects):
            _log_if_unexpected(self._try(partial(_for_several_owners, follow_up, 1), owner_ids)[1])

    def _apply_together(self, kind: Together, changes: list[Change]) -> None:
        """After a failure each half of the owners is tried again, so that only the one at fault loses time."""
        items, owner_ids = [change.item for change in changes], sorted({change.owner_id for change in changes})
        results, error = self._try(partial(_for_several_owners, partial(kind.apply, items), len(items)), owner_ids)
        if error and len(owner_ids) > 1:
            middle = owner_ids[len(owner_ids) // 2]
            self._apply_together(kind, [change for change in changes if change.owner_id < middle])
            self._apply_together(kind, [change for change in changes if change.owner_id >= middle])
            return
        _log_if_unexpected(error)
        for index, change in enumerate(changes):
            change.result, change.error = (None, NotTogether()) if error else (results[index], None)

    def _try(self, change: Callable[[Transaction], Any], owner_ids: Collection[int]) -> tuple[Any, Exception | None]:
        """A change's result, or its error once it has been undone."""
        connection, result, failure = self._connection, None, None
        tx = Transaction(connection, self._backend.dialect, self._form_cache)
        tx.kept_settings = self._kept_settings
        connection.execute("SAVEPOINT change")
        try:
            result = change(tx)
            if tx.has_changed_settings:
                self._kept_settings.note_change(tx, owner_ids)
            self._effects.append(tx.effects)
        except Exception as error:
            if self._backend.outage(error):
                raise
            failure = error
            connection.execute("ROLLBACK TO change")
        if self._backend.embedded:  # elsewhere it would cost a round trip, and the commit releases them all
            connection.execute("RELEASE change")
        return result, failure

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
        self._effects = []
        for change in group:
            change.error = Unavailable(f"Nothing can be stored now: {reason}. Try again later.") if reason else error

    def _finish(self, change: Change) -> None:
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


def _log_if_unexpected(error: Exception | None) -> None:
    if error and not isinstance(error, NotTogether | FormrelayError):
        log.error("Changes failed together, and are made one by one", exc_info=error)


def _for_several_owners(change: Callable[[Transaction], _T], count: int, tx: Transaction) -> _T:
    """Make what stands for `count` changes, unless it needs what `Database.write` does for one owner's change."""
    tx.computed, tx.computing_seconds_left = {}, min(count * COMPUTING_SECONDS, _MOST_COMPUTING_SECONDS)
    result = change(tx)
    if tx.postponed or tx.effects.erased:
        raise NotTogether
    return result
