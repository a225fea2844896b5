"""Sends a destination what it missed while it was held back from a form version that drops what it uses.

The hold ends for one submission after another, in their order, so that newer ones do not overtake those that waited.
"""

import time

from msgspec.structs import replace

from formrelay.delivery import enqueue
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations, revisions
from formrelay.store.queries.destinations import Destination

_SLICE_SECONDS = 0.005
_PAGE = 100


def begin_release(tx: Transaction, destination: Destination) -> None:
    if destination.held_from_version is not None and destination.released_up_to is None:
        destinations.set_hold(tx, destination.id, destination.held_from_version, 0)


def release_some(tx: Transaction, destination_id: int, now: int) -> bool:
    """Queue a few more of the submissions that waited. False when all are done."""
    held = destinations.get(tx, destination_id)
    if held is None or held.held_from_version is None or held.released_up_to is None:
        return False
    waited = revisions.newest_from_version(tx, held.form_id, held.held_from_version, held.released_up_to, _PAGE)
    if not waited:
        destinations.set_hold(tx, held.id, None, None)
        return False
    free, deadline = replace(held, held_from_version=None), time.perf_counter() + _SLICE_SECONDS
    for respondent_id, number in waited:
        enqueue.for_destinations(tx, [free], revisions.get(tx, respondent_id, number), now)
        if time.perf_counter() > deadline or tx.postponed:
            break
    destinations.set_hold(tx, held.id, held.held_from_version, respondent_id)
    return True
