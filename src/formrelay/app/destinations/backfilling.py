"""Goes through a destination's stored submissions in short transactions, to queue or count what it lacks."""

import time
from collections import Counter
from functools import partial

from formrelay.app.access import Caller, find_destination
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict
from formrelay.delivery import backfill, holds
from formrelay.destinations.events import Event
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations
from formrelay.store.queries.destinations import Destination


async def run_backfill(
    database: Database,
    clock: Clock,
    caller: Caller,
    destination_id: int,
    options: backfill.Options,
    most: int | None = None,
) -> Counter[Event]:
    """Queue what a destination lacks, and count it by event. A backfill that was interrupted can be run again."""
    queued = Counter[Event]()

    def step(after: int, tx: Transaction) -> tuple[Counter[Event], int | None]:
        destination = find_destination(tx, caller, destination_id)
        more, until = backfill.backfill_some(tx, destination, options, after, clock.now())
        if most is not None and queued.total() + more.total() > most:
            raise Conflict(
                f"The backfill stopped after {queued.total():,} of the {most:,} that you agreed to, "
                "because there are now more to send. Count them again."
            )
        return more, until

    after: int | None = 0
    while after is not None:
        more, after = await database.write(caller.owner_id, partial(step, after))
        queued += more
    return queued


async def finish_releases(database: Database, clock: Clock, destination_id: int | None = None) -> None:
    """Queue what destinations missed while they were held back, for one of them or for all."""

    def step(released_id: int, tx: Transaction) -> bool:
        return holds.release_some(tx, released_id, clock.now())

    for destination in await database.read(destinations.being_released):
        while destination_id in (None, destination.id) and await database.write(
            destination.owner_id, partial(step, destination.id), slow=True
        ):
            pass


async def check_copies(database: Database, clock: Clock, destination: Destination, deadline: float) -> None:
    """Compare a destination's submissions with its new settings, until all are done or the monotonic `deadline`."""
    while time.monotonic() < deadline:
        if not await database.write(
            destination.owner_id, lambda tx: backfill.check_some(tx, destination.id, clock.now())
        ):
            return
