"""What an owner can do to a queue and its deliveries."""

from formrelay.base.errors import Conflict
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import deliveries, destinations, queues
from formrelay.store.queries.deliveries import Delivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.queues import Queue


def pause(tx: Transaction, queue: Queue, now: int) -> None:
    queues.set_paused(tx, queue.id, True)
    queues.set_due(tx, queue.owner_id, queue.id, now)


def resume(tx: Transaction, queue: Queue, now: int) -> None:
    queues.set_paused(tx, queue.id, False)
    restart_schedule(tx, queue)
    queues.set_due(tx, queue.owner_id, queue.id, now)


def restart_schedule(tx: Transaction, queue: Queue) -> None:
    """End the first delivery's hold or wait, and give it all its attempts again."""
    if first := deliveries.first_pending(tx, queue.id):
        deliveries.schedule(tx, first.number)
        deliveries.end_waits(tx, queue.id)


def retry(tx: Transaction, queue: Queue, now: int) -> None:
    if queue.paused:
        raise Conflict(f"Queue {queue.id} is paused, so nothing can be tried. Resume it.")
    first = deliveries.first_pending(tx, queue.id)
    if first and first.held:
        resume(tx, queue, now)
    elif first:
        deliveries.schedule(tx, first.number, first.tries, first.server_errors)
        deliveries.end_waits(tx, queue.id)
        queues.set_due(tx, queue.owner_id, queue.id, now)


def discard(tx: Transaction, owner_id: int, delivery: Delivery, now: int) -> None:
    if delivery.state == "delivered":
        raise Conflict(f"Delivery {delivery.id} has been delivered, so it cannot be discarded.")
    if delivery.state != "discarded":
        deliveries.end(tx, delivery.number, "discarded", now)
        queues.set_due(tx, owner_id, delivery.queue_id, now)


def move(tx: Transaction, destination: Destination, url: str, now: int, *, shared: bool) -> None:
    """Put a destination in the queue of another `queue_url`.

    Its deliveries take their places there at once, so that later ones fall in behind. They stay blocked until the
    old queue's runner has looked, which it does only when no attempt is under way.
    """
    old = queues.get(tx, destination.queue_id)
    assert old
    if old.url == url:
        return
    new = queues.for_url(tx, destination.owner_id, url, shared=shared)
    if old.paused and not new.paused:
        if queues.is_in_use(tx, new.id):
            raise Conflict(
                f"This destination's queue {old.id} is paused, and the new URL has a queue, {new.id}, that other "
                f"destinations use and that is not paused. First resume queue {old.id}, or pause queue {new.id}."
            )
        queues.set_paused(tx, new.id, True)
    destinations.move(tx, destination.id, new.id)
    deliveries.move_undelivered(tx, destination.id, new.id)
    queues.set_due(tx, destination.owner_id, old.id, now)


def remove_destination(tx: Transaction, destination: Destination, now: int) -> None:
    """Delete a destination, and let what waited behind its deliveries continue."""
    deliveries.discard_undelivered(tx, destination.id, now)
    destinations.remove(tx, destination.id)
    queues.set_due(tx, destination.owner_id, destination.queue_id, now)
