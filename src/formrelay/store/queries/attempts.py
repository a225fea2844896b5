"""Queries on the record of every attempt."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import select, update

from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting
from formrelay.store.queries.deliveries import IS_FAILED
from formrelay.store.schema import attempts, deliveries


class Attempt(Struct, frozen=True):
    started_at: int
    finished_at: int
    status: int | None
    error: str | None
    response: str | None
    id: int = 0


_ATTEMPTS = select(*columns_of(Attempt, attempts))
_NEW = ("delivery_number", "started_at", "finished_at", "status", "error", "response")
_ADD = ForEach(inserting(attempts, *_NEW), *attempts.c[_NEW])
_GET = Statement(_ATTEMPTS.where(*by(attempts, "id")))
_LAST_FINISHED_AT = Statement(select(attempts.c.finished_at).order_by(attempts.c.id.desc()).limit(1))
_OF_DELIVERY = Statement(_ATTEMPTS.where(*by(attempts, "delivery_number")).order_by(attempts.c.id))
_LAST_OF_FAILED = Statement(
    _ATTEMPTS.join(deliveries).where(*by(deliveries, "queue_id"), IS_FAILED).order_by(attempts.c.id.desc()).limit(1)
)
_ERASE_REPLIES = Statement(
    update(attempts)
    .values(response=None)
    .where(attempts.c.delivery_number.in_(select(deliveries.c.number).where(*by(deliveries, "respondent_id"))))
)
_ERASE_REPLIES_TO = Statement(
    update(attempts).values(response=None).where(*by(attempts, "delivery_number"), attempts.c.response.is_not(None))
)


def add_all(tx: Transaction, ended: Sequence[tuple[int, int, int, int | None, str | None, str | None]]) -> None:
    """Each is a delivery's number, and then the fields of an `Attempt`."""
    _ADD.run(tx, ended)


def of_delivery(tx: Transaction, delivery_number: int) -> list[Attempt]:
    return tx.rows(Attempt, _OF_DELIVERY, delivery_number=delivery_number)


def last_finished_at(tx: Transaction) -> int:
    return tx.value(_LAST_FINISHED_AT) or 0


def last_of_failed(tx: Transaction, queue_id: int) -> list[Attempt]:
    """The attempt that last put a delivery of that queue in the error queue, if there is one."""
    return tx.rows(Attempt, _LAST_OF_FAILED, queue_id=queue_id)


def still_kept(tx: Transaction, attempt_ids: Sequence[int]) -> list[Attempt]:
    return [attempt for attempt_id in attempt_ids for attempt in tx.rows(Attempt, _GET, id=attempt_id)]


def erase_replies(tx: Transaction, respondent_id: int) -> None:
    tx.run(_ERASE_REPLIES, respondent_id=respondent_id)


def erase_replies_to(tx: Transaction, delivery_number: int) -> None:
    if tx.run(_ERASE_REPLIES_TO, delivery_number=delivery_number):
        tx.effects.erased = True
