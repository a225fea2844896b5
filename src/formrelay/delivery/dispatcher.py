"""Starts a runner for each queue that is due, and shares the attempts under way fairly between owners."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from functools import partial

from formrelay.base.background import Background
from formrelay.base.clock import Timer
from formrelay.delivery.runner import Runner, Start
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Effects, Transaction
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
        self._running: dict[int, _Run] = {}
        self._slots_used = 0  # one for each run, and one for each of its attempts beyond the first
        self._slots_by_owner: Counter[int] = Counter()
        # By owner: the due queues that wait for a slot, oldest first.
        self._waiting_for_slot: dict[int, dict[int, None]] = {}
        self._timers: dict[int, Timer] = {}  # only for queues that are due before the next poll
        self._latest = 0  # the latest time that is known to have passed, to tell when the clock is set back

    def start(self) -> None:
        self._database.listeners.append(self._committed)
        self._database.before_each_commit(self._first_claims)
        backend = self._database.backend
        backend.leases.on_notify = self._background.every(backend.poll_interval, self._find_due).run_now

    def _first_claims(self, effects: list[Effects]) -> Callable[[Transaction], None] | None:
        """Claim for the runs that a commit will start, in that commit. This may run in the writer's thread."""
        now, starting, used = self._clock.now(), dict[int, int](), Counter[int]()
        for owner_id, queue_id, due_at in [due for each in effects for due in each.due_queues]:
            is_new = due_at <= now and queue_id not in self._running and queue_id not in starting
            if is_new and used[owner_id] < self.free_slots(owner_id) and not self.must_stop(owner_id, True):
                starting[queue_id] = owner_id
                used[owner_id] += 1

        def claim(tx: Transaction) -> None:
            rooms = {queue: max(1, self.free_slots(owner) // used[owner]) for queue, owner in starting.items()}
            tx.effects.claims = self._runner.claim_first(tx, rooms)

        return claim if starting else None

    def _committed(self, effects: Effects) -> None:
        self._latest = self._latest and max(self._latest, self._clock.now())
        for queue_id, start in effects.claims.items():
            # The same commit's earlier effects have made these runs. Without one, the claim is simply made again.
            if (run := self._running.get(queue_id)) and not run.has_begun:
                run.start, run.has_changed = start, False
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
        if run := self._running.get(queue_id):
            run.has_changed = True
            run.woken.set()
        else:
            self._waiting_for_slot.setdefault(owner_id, {})[queue_id] = None
            self._fill_slots(owner_id)

    def free_slots(self, owner_id: int) -> int:
        """An owner never has more than are left free, so there are always slots for one who has none."""
        used = self._slots_by_owner[owner_id]
        return max(0, min(self._per_owner - used, (self._total - self._slots_used - used + 1) // 2))

    def use_slots(self, owner_id: int, more: int) -> None:
        self._slots_used += more
        self._slots_by_owner[owner_id] += more

    def must_stop(self, owner_id: int, has_attempted: bool) -> bool:
        """A busy queue stops after each attempt while other queues of its owner wait for a slot."""
        return self._background.stopping or (has_attempted and owner_id in self._waiting_for_slot)

    def _fill_slots(self, owner_id: int) -> None:
        line = self._waiting_for_slot[owner_id]
        while line and self.free_slots(owner_id) and not self._background.stopping:
            queue_id = next(iter(line))
            del line[queue_id]
            self._running[queue_id] = _Run(self, owner_id)
            self._background.spawn(self._run(owner_id, queue_id))
        if not line:
            del self._waiting_for_slot[owner_id]

    async def _run(self, owner_id: int, queue_id: int) -> None:
        run = self._running[queue_id]
        run.has_begun = True
        try:
            await self._runner.run(owner_id, queue_id, run, run.start)
        except Exception:
            log.exception("Queue %d stopped, and will be started again shortly", queue_id)
        finally:
            del self._running[queue_id]
            self.use_slots(owner_id, -run.slots)
            if run.has_changed:
                self._waiting_for_slot.setdefault(owner_id, {})[queue_id] = None
            for waiting_owner in list(self._waiting_for_slot):
                self._fill_slots(waiting_owner)


class _Run:
    def __init__(self, dispatcher: Dispatcher, owner_id: int) -> None:
        self.woken = asyncio.Event()
        self.has_changed = False  # the queue changed during the run, so it gets another
        self.has_begun = False
        self.start: Start | None = None
        self.slots = 0
        self._dispatcher = dispatcher
        self._owner_id = owner_id
        self.occupy(1)

    def room(self, under_way: int, has_attempted: bool) -> int:
        if self._dispatcher.must_stop(self._owner_id, has_attempted):
            return 0
        return self.slots - under_way + self._dispatcher.free_slots(self._owner_id)

    def occupy(self, under_way: int) -> None:
        more = max(under_way, 1) - self.slots
        self.slots += more
        self._dispatcher.use_slots(self._owner_id, more)
