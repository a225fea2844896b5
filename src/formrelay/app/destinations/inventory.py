"""Asks a receiver what it holds before a backfill, if its type can."""

import logging

from msgspec.structs import replace

from formrelay.app.access import Caller, find_destination
from formrelay.base.errors import Unavailable
from formrelay.delivery import backfill
from formrelay.delivery.outbound import Outbound
from formrelay.destinations.interface import AnyTarget
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import copies, destinations

log = logging.getLogger(__name__)


async def with_inventory(
    database: Database, outbound: Outbound, caller: Caller, destination_id: int, options: backfill.Options
) -> backfill.Options:
    """A backfill's options, with what the receiver holds. If it has lost some of its copy, nothing stays confirmed."""

    def read(tx: Transaction) -> tuple[AnyTarget, int] | None:
        destination = find_destination(tx, caller, destination_id)
        if origin := outbound.origin(tx, destination):
            return outbound.target(destination, origin), copies.count_confirmed(tx, destination)
        return None

    if (found := await database.read(read, slow=True)) is None:
        return options
    target, confirmed = found
    async with outbound.session(target.settings) as session:
        try:
            inventory = await session.take_inventory(target, confirmed, dry_run=options.dry_run)
        except Unavailable as error:
            log.warning("Destination %d: %s", destination_id, error)
            return replace(options, unchecked=str(error))

    def void_confirmations(tx: Transaction) -> None:
        destinations.check_again(tx, destination_id, find_destination(tx, caller, destination_id).generation + 1)

    if inventory.is_incomplete:
        await database.write(caller.owner_id, void_confirmations)
    return replace(options, inherited=inventory.inherited)
