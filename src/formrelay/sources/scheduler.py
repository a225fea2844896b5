"""When each source's rounds run, on which node, and what follows when one ends.

A source is due at a stored time. The node that claims it names its lease there and raises the source's round number.
Each change that a round makes checks that number, so a round that was stopped or taken over can store nothing more.
"""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from formrelay.alerts import form_alerts
from formrelay.base.background import Background, PeriodicTask
from formrelay.base.clock import MINUTE, SECOND, Timer
from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.sources.interface import Refused
from formrelay.sources.registry import TOOLS
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import origins, sources
from formrelay.store.queries.sources import RoundCounts, Source

log = logging.getLogger(__name__)

FULL_ROUND_INTERVAL = 15 * MINUTE
ALERT_AFTER = 30 * MINUTE

_FULL_ROUND_SHARE = 10  # the pause between full rounds is at least this many times their length
_LONGEST_RETRY = 5 * MINUTE
_POLL = 5 * SECOND  # for what other nodes have changed or left
_ROUNDS_IN_ALL = 32
_ROUNDS_PER_OWNER = 4

RunRound = Callable[[Source], Awaitable[bool]]
"""Runs a claimed source's `current_round`. False if it left records that the next round must list again."""


class Superseded(Exception):
    """The source was paused, changed, removed or taken over by another node while a round ran."""


def still_claimed(tx: Transaction, claimed: Source) -> Source:
    """The source as it is now, for a change that its round makes."""
    source = sources.get(tx, claimed.id)
    if source is None or source.status.round != claimed.status.round:
        raise Superseded
    return source


def without_round(source: Source, now: int) -> Source:
    """A source whose round, if one is under way, is stopped. Unless it is paused, another starts at once."""
    status = replace(source.status, round=source.status.round + 1, current_round=None)
    return replace(source, status=status, leased_to=None, due_at=None if source.settings.paused else now)


def with_full_round(source: Source, now: int, *, delete: bool = False) -> Source:
    """A source that has been asked for a full round. One that is under way ends first."""
    status = source.status
    delete |= status.delete_asked and (status.asked_round or 0) > status.round  # an earlier request that still waits
    return replace(source, status=replace(status, asked_round=status.round + 1, delete_asked=delete), due_at=now)


class Scheduler:
    def __init__(self, database: Database, background: Background) -> None:
        self._database = database
        self._background = background
        self._clock = background.clock
        self._running: dict[int, int] = {}  # each source's owner
        self._looking: PeriodicTask | None = None
        self._timer: Timer | None = None

    def start(self, run_round: RunRound) -> None:
        self._run_round = run_round
        self._looking = self._background.every(_POLL, self.start_due_rounds)

    def wake(self) -> None:
        if self._looking:
            self._looking.run_now()

    async def start_due_rounds(self) -> None:
        now, lease = self._clock.now(), self._database.backend.leases.current
        due, next_at = await self._database.read(lambda tx: (sources.due(tx, now, lease), sources.next_due_at(tx, now)))
        for source in due:
            is_busy = Counter(self._running.values())[source.owner_id] >= _ROUNDS_PER_OWNER
            if source.id not in self._running and not is_busy and len(self._running) < _ROUNDS_IN_ALL:
                self._running[source.id] = source.owner_id
                self._background.spawn(self._run(source))
        if self._timer:
            self._timer.cancel()
        self._timer = None if next_at is None else self._clock.call_at(next_at, self.wake)

    async def _run(self, due: Source) -> None:
        try:
            with suppress(Superseded):
                if source := await self._database.write(due.owner_id, partial(self._claim, due.id)):
                    await self._database.write(due.owner_id, partial(self._finish, source, *await self._try(source)))
        except Unavailable as error:  # it is still due, so the next poll starts it again
            log.warning("Source %d must wait: %s", due.id, error)
        else:
            self.wake()
        finally:
            del self._running[due.id]

    async def _try(self, source: Source) -> tuple[bool, FormrelayError | None]:
        try:
            return await self._run_round(source), None
        except Superseded:
            raise
        except FormrelayError as error:
            log.warning("A round of source %d failed (%s).", source.id, type(error).__name__)
            return False, error
        except Exception:
            log.exception("A round of source %d failed", source.id)
            return False, FormrelayError("Something went wrong in formrelay. Its log has the details.")

    def _claim(self, source_id: int, tx: Transaction) -> Source | None:
        now, lease = self._clock.now(), self._database.backend.leases.current
        if (source := sources.if_due(tx, source_id, now, lease)) is None:
            return None
        status = source.status
        full = status.asked_round is not None or status.full_due_at <= now
        status = replace(status, round=status.round + 1, current_round=RoundCounts(status.round + 1, full, now))
        return sources.put(tx, replace(source, status=status, leased_to=lease))

    def _finish(self, claimed: Source, is_done: bool, error: FormrelayError | None, tx: Transaction) -> None:
        source, now = still_claimed(tx, claimed), self._clock.now()
        status, every = source.status, source.settings.every
        assert status.current_round
        counts = replace(status.current_round, finished_at=now, error=str(error) if error else None)
        status = replace(status, current_round=None, last_round=counts)
        if counts.full:
            pause = max(FULL_ROUND_INTERVAL, _FULL_ROUND_SHARE * (now - counts.started_at))
            status = replace(status, last_full_round=counts, full_due_at=now + pause if is_done else 0)
        if (status.asked_round or 0) <= counts.number:
            status = replace(status, asked_round=None, delete_asked=False)
        source = _note_outcome(tx, replace(source, status=status), error, counts.started_at, now)
        due_at = None if every is None else now + (min(every * SECOND, _LONGEST_RETRY) if error else every * SECOND)
        sources.put(tx, replace(source, leased_to=None, due_at=now if status.asked_round else due_at))


def _note_outcome(tx: Transaction, source: Source, error: FormrelayError | None, started_at: int, now: int) -> Source:
    status, title = source.status, TOOLS[source.settings.type].title
    since = started_at if status.failing_since is None else status.failing_since
    cause = str(error) if error else None
    if error is None:
        status = replace(status, last_success_at=now)
        # A record that the tool keeps failing to give stops no round, but the owner must still hear of it.
        if failing := origins.first_failing(tx, source.id):
            cause = f"The record {failing.key} cannot be fetched. {failing.problem}"
    if cause is None:
        if status.alerted:
            form_alerts.source_recovered(tx, source, title, since, now)
        return replace(
            source, status=replace(status, failing_since=None, cause=None, alerted=False, refusal_alerted=False)
        )
    is_refused = isinstance(error, Refused)
    if (is_refused and not status.refusal_alerted) or (now - since >= ALERT_AFTER and not status.alerted):
        form_alerts.source_failing(tx, source, title, cause, since, now)
        status = replace(status, alerted=True, refusal_alerted=status.refusal_alerted or is_refused)
    shown = cause if error or status.alerted else None
    return replace(source, status=replace(status, failing_since=since, cause=shown))
