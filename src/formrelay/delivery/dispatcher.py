"""Starts a runner for each queue that is due, and shares the attempts under way fairly between owners."""

import logging
from collections import Counter
from functools import partial

from formrelay.base.background import Background
from formrelay.base.clock import Timer
from formrelay.delivery.runner import Runner
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Effects
from formrelay.store.queries import attempts, queues

log = logging.getLogger(__name__)


_END_OF_TIME = 2**62


class Dispatcher:
    def __init__(self, database: Database, runner: Runner, background: Background, per_owner: int, total: int) -> None:
        self._database = database
        self._runner = runner
        self._background = background
        self._clock = background.clock
        self._per_owner = per_owner
        self._total = total
        self._running: set[int] = set()
        self._running_by_owner: Counter[int] = Counter()
        self._woken: set[int] = set()  # running queues that changed meanwhile; each gets another run
        self._waiting_for_slot: dict[
            int, dict[int, None]
        ] = {}  # by owner: due queues that wait for a slot, oldest first
        self._timers: dict[int, Timer] = {}  # only for queues that are due before the next poll
        self._latest = 0  # the latest time that is known to have passed, to tell when the clock is set back

    def start(self) -> None:
        self._database.listeners.append(self._committed)
        backend = self._database.backend
        backend.leases.on_notify = self._background.every(backend.poll_interval, self._find_due).run_now

    def _committed(self, effects: Effects) -> None:
        self._latest = self._latest and max(self._latest, self._clock.now())
        for owner_id, queue_id, due_at in effects.due_queues:
            self._schedule(owner_id, queue_id, due_at)

    def _horizon(self) -> int:
        return self._clock.now() + 2 * self._database.backend.poll_interval

    async def _find_due(self) -> None:
        """Find due queues that no commit of this process reported: after a start, a lost node or a long wait."""
        self._latest = self._latest or await self._database.read(attempts.last_finished_at)
        was_set_back, self._latest = self._clock.now() < self._latest, self._clock.now()
        due = partial(
            queues.due,
            until=_END_OF_TIME if was_set_back else self._horizon(),
            lease=self._database.backend.leases.current,
        )
        for owner_id, queue_id, due_at in await self._database.read(due):
            if queue_id not in self._running:
                self._schedule(owner_id, queue_id, 0 if was_set_back else due_at)

    def _schedule(self, owner_id: int, queue_id: int, due_at: int) -> None:
        if timer := self._timers.pop(queue_id, None):
            timer.cancel()
        if due_at <= self._clock.now():
            self._wake(owner_id, queue_id)
        elif due_at <= self._horizon():
            self._timers[queue_id] = self._clock.call_at(due_at, partial(self._schedule, owner_id, queue_id, 0))

    def _wake(self, owner_id: int, queue_id: int) -> None:
        if queue_id in self._running:
            self._woken.add(queue_id)
        else:
            self._waiting_for_slot.setdefault(owner_id, {})[queue_id] = None
            self._fill_slots(owner_id)

    def _has_slot(self, owner_id: int) -> bool:
        # An owner never has more than are left free, so there are always slots for one who has none.
        return self._running_by_owner[owner_id] < min(self._per_owner, self._total - len(self._running))

    def _fill_slots(self, owner_id: int) -> None:
        line = self._waiting_for_slot[owner_id]
        while line and self._has_slot(owner_id) and not self._background.stopping:
            queue_id = next(iter(line))
            del line[queue_id]
            self._running.add(queue_id)
            self._running_by_owner[owner_id] += 1
            self._background.spawn(self._run(owner_id, queue_id))
        if not line:
            del self._waiting_for_slot[owner_id]

    async def _run(self, owner_id: int, queue_id: int) -> None:
        def may_continue(has_attempted: bool) -> bool:
            """A busy queue stops after each attempt while other queues of its owner wait for a slot."""
            return not self._background.stopping and not (has_attempted and owner_id in self._waiting_for_slot)

        try:
            await self._runner.run(owner_id, queue_id, may_continue)
        except Exception:
            log.exception("Queue %d stopped, and will be started again shortly", queue_id)
        finally:
            self._running.remove(queue_id)
            self._running_by_owner[owner_id] -= 1
            if queue_id in self._woken:
                self._woken.remove(queue_id)
                self._waiting_for_slot.setdefault(owner_id, {})[queue_id] = None
            for waiting_owner in list(self._waiting_for_slot):
                self._fill_slots(waiting_owner)
