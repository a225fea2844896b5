"""Reading, discarding and replaying deliveries."""

from collections.abc import Callable

from msgspec.structs import replace

from formrelay.app.access import Caller, find_delivery, find_destination, find_queue
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict
from formrelay.delivery import controls, enqueue
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, deliveries, destinations
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import Delivery, DeliveryFilter, ListedDelivery


class Deliveries:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def page(self, caller: Caller, wanted: DeliveryFilter, paging: Paging) -> Page[ListedDelivery]:
        allowed = replace(wanted, form_id=caller.form_id or wanted.form_id)
        return await self._database.read(lambda tx: deliveries.page(tx, caller.owner_id, allowed, paging), slow=True)

    async def get(self, caller: Caller, delivery_id: str) -> tuple[ListedDelivery, list[Attempt]]:
        def read(tx: Transaction) -> tuple[ListedDelivery, list[Attempt]]:
            delivery = find_delivery(tx, caller, delivery_id)
            return delivery, attempts.of_delivery(tx, delivery.number)

        return await self._database.read(read)

    async def discard(self, caller: Caller, delivery_id: str) -> None:
        def discard(tx: Transaction) -> None:
            controls.discard(tx, caller.owner_id, find_delivery(tx, caller, delivery_id), self._clock.now())

        await self._database.write(caller.owner_id, discard)

    async def replay(self, caller: Caller, delivery_id: str) -> None:
        await self._database.write(caller.owner_id, lambda tx: self._replay(tx, find_delivery(tx, caller, delivery_id)))

    async def replay_queue(self, caller: Caller, queue_id: int) -> int:
        return await self._replay_failed(caller, lambda tx: find_queue(tx, caller, queue_id).id, None)

    async def replay_destination(self, caller: Caller, destination_id: int) -> int:
        return await self._replay_failed(
            caller, lambda tx: find_destination(tx, caller, destination_id).queue_id, destination_id
        )

    async def _replay_failed(
        self, caller: Caller, queue_of: Callable[[Transaction], int], destination_id: int | None
    ) -> int:
        after = queued = 0
        # Bounded at the start, or a receiver that fails each replay at once would keep this going for ever.
        last = await self._database.read(deliveries.last_number)

        def step(tx: Transaction) -> bool:
            nonlocal after, queued
            delivery = deliveries.next_failed(tx, queue_of(tx), destination_id, after)
            if delivery is None or delivery.number > last:
                return False
            after = delivery.number
            queued += self._replay(tx, delivery)
            return True

        await self._database.write_in_slices(caller.owner_id, step)
        return queued

    def _replay(self, tx: Transaction, delivery: Delivery) -> bool:
        if delivery.state == "pending":
            raise Conflict(f"Delivery {delivery.id} is still pending. To try it now, retry queue {delivery.queue_id}.")
        destination = destinations.get(tx, delivery.destination_id)
        if destination is None:
            raise Conflict(f"The destination of delivery {delivery.id} has been removed.")
        return enqueue.replay(tx, destination, delivery, self._clock.now())
