"""Reading and controlling queues, and reading their alerts."""

from collections.abc import Callable

from formrelay.app.access import Caller, find_queue
from formrelay.base.clock import Clock
from formrelay.base.errors import NotFound
from formrelay.delivery import controls
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import alerts, deliveries, queues
from formrelay.store.queries.alerts import Alert
from formrelay.store.queries.queues import Queue, QueueSummary


class Queues:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def page(self, caller: Caller, paging: Paging) -> Page[QueueSummary]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: queues.page(tx, caller.owner_id, paging), slow=True)

    async def get(self, caller: Caller, queue_id: int) -> QueueSummary:
        return await self._database.read(lambda tx: queues.summary(tx, find_queue(tx, caller, queue_id).id), slow=True)

    async def retry(self, caller: Caller, queue_id: int) -> None:
        await self._control(caller, queue_id, controls.retry)

    async def pause(self, caller: Caller, queue_id: int) -> None:
        await self._control(caller, queue_id, controls.pause)

    async def resume(self, caller: Caller, queue_id: int) -> None:
        await self._control(caller, queue_id, controls.resume)

    async def _control(self, caller: Caller, queue_id: int, action: Callable[[Transaction, Queue, int], None]) -> None:
        await self._database.write(
            caller.owner_id, lambda tx: action(tx, find_queue(tx, caller, queue_id), self._clock.now())
        )

    async def discard_failed(self, caller: Caller, queue_id: int) -> int:
        def discard(tx: Transaction) -> int:
            return deliveries.discard_failed(tx, find_queue(tx, caller, queue_id).id, self._clock.now())

        return await self._database.write(caller.owner_id, discard, slow=True)

    async def alerts(self, caller: Caller, paging: Paging) -> Page[Alert]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: alerts.page(tx, caller.owner_id, paging), slow=True)

    async def alert(self, caller: Caller, alert_id: int) -> Alert:
        caller.check_all_forms()
        alert = await self._database.read(lambda tx: alerts.get(tx, caller.owner_id, alert_id))
        if alert is None:
            raise NotFound(f"There is no alert {alert_id}.")
        return alert
