"""Reading, discarding and replaying deliveries."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from formrelay.app.access import Caller, find_delivery, find_destination, find_queue
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict
from formrelay.delivery import controls, replay
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import attempts, deliveries, destinations
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import Delivery, DeliveryFilter, ListedDelivery
from formrelay.store.queries.destinations import Destination

_AT_A_TIME = 25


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

    async def newer_than(self, caller: Caller, delivery_id: str) -> str | None:
        """The id of the newest delivery of the same submission to the same destination, if that is another."""
        return await self._database.read(lambda tx: deliveries.newer_than(tx, find_delivery(tx, caller, delivery_id)))

    async def discard(self, caller: Caller, delivery_id: str) -> None:
        def discard(tx: Transaction) -> None:
            controls.discard(tx, caller.owner_id, find_delivery(tx, caller, delivery_id), self._clock.now())

        await self._database.write(caller.owner_id, discard)

    async def replay(self, caller: Caller, delivery_id: str) -> str | None:
        """Returns the id of the delivery that was queued. None if the destination does not take the event it needs."""

        def replay_one(tx: Transaction) -> str | None:
            delivery = find_delivery(tx, caller, delivery_id)
            if delivery.state == "pending":
                raise Conflict(
                    f"Delivery {delivery.id} is still pending. To try it now, retry queue {delivery.queue_id}."
                )
            return replay.replay(tx, _destination_of(tx, delivery), delivery, self._clock.now())

        return await self._database.write(caller.owner_id, replay_one)

    async def replay_queue(self, caller: Caller, queue_id: int) -> int:
        return await self._each_failed(caller, lambda tx: find_queue(tx, caller, queue_id).id, None, replay.replay)

    async def replay_destination(self, caller: Caller, destination_id: int) -> int:
        return await self._each_failed(
            caller, lambda tx: find_destination(tx, caller, destination_id).queue_id, destination_id, replay.replay
        )

    async def catch_up(self, caller: Caller, queue_id: int) -> int:
        """Put a queue's failed deliveries ahead of those that wait, end a hold or a pause, and try now."""
        await self._database.write(
            caller.owner_id, lambda tx: controls.restart_schedule(tx, find_queue(tx, caller, queue_id))
        )
        queued = await self._each_failed(caller, lambda tx: find_queue(tx, caller, queue_id).id, None, replay.put_ahead)
        await self._database.write(
            caller.owner_id, lambda tx: controls.resume(tx, find_queue(tx, caller, queue_id), self._clock.now())
        )
        return queued

    async def _each_failed(
        self,
        caller: Caller,
        queue_of: Callable[[Transaction], int],
        destination_id: int | None,
        action: Callable[[Transaction, Destination, Delivery, int], object],
    ) -> int:
        """Apply an action to failed deliveries, oldest first and some at a time. Returns how many it queued."""
        # Bounded at the start, or a receiver that fails each replay at once would keep this going for ever.
        last = await self._database.read(deliveries.last_number)

        def step(after: int, tx: Transaction) -> tuple[int, int | None]:
            queued = 0
            for _ in range(_AT_A_TIME):
                delivery = deliveries.next_failed(tx, queue_of(tx), destination_id, after)
                if delivery is None or delivery.number > last:
                    return queued, None
                after = delivery.number
                queued += bool(action(tx, _destination_of(tx, delivery), delivery, self._clock.now()))
            return queued, after

        total, after = await self._database.write(caller.owner_id, partial(step, 0))
        while after is not None:
            more, after = await self._database.write(caller.owner_id, partial(step, after))
            total += more
        return total


def _destination_of(tx: Transaction, delivery: Delivery) -> Destination:
    destination = destinations.get(tx, delivery.destination_id)
    if destination is None:
        raise Conflict(f"The destination of delivery {delivery.id} has been removed.")
    return destination
