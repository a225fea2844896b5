"""The backlog of all queues together, for the operator's metrics."""

from msgspec import Struct
from sqlalchemy import func, select

from formrelay.store.engine.transaction import Statement, Transaction
from formrelay.store.queries.deliveries import IS_FAILED, IS_PENDING
from formrelay.store.queries.queues import IN_USE, IS_STALLED, of_first
from formrelay.store.schema import alerts, deliveries, nodes, queues


class Backlog(Struct, frozen=True):
    pending: int
    failed: int
    oldest_at: int | None  # of the deliveries that are first in a queue that is not paused
    held_queues: int
    paused_queues: int
    stalled_queues: int
    unsent_alerts: int
    nodes: int


# Counts read a partial index alone. The rest looks at one delivery for each queue, however long that is.
_BACKLOG = Statement(
    select(
        *(
            query.scalar_subquery()
            for query in (
                select(func.count()).select_from(deliveries).where(IS_PENDING),
                select(func.count()).select_from(deliveries).where(IS_FAILED),
                select(func.min(of_first("created_at"))).select_from(queues).where(~queues.c.paused),
                select(func.count()).select_from(queues).where(~queues.c.paused, of_first("held")),
                select(func.count()).select_from(queues).where(queues.c.paused, IN_USE),
                select(func.count()).select_from(queues).where(IS_STALLED),
                select(func.count()).select_from(alerts).where(alerts.c.email_at.is_not(None)),
                select(func.count()).select_from(nodes),
            )
        )
    )
)


def measure(tx: Transaction) -> Backlog:
    return tx.rows(Backlog, _BACKLOG)[0]
