"""Queries on the record of every attempt."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import bindparam, cast, insert, select, update

from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of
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
_OUTCOME = ("started_at", "finished_at", "status", "error", "response")
_ADD = Statement(
    insert(attempts)
    .inline()
    .from_select(
        ["delivery_number", *_OUTCOME],
        select(deliveries.c.number, *(cast(bindparam(name), attempts.c[name].type) for name in _OUTCOME)).where(
            among(deliveries.c.number, "numbers")
        ),
    )
)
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


def add(tx: Transaction, delivery_numbers: list[int], attempt: Attempt) -> None:
    tx.run(
        _ADD,
        numbers=as_list(delivery_numbers),
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        status=attempt.status,
        error=attempt.error,
        response=attempt.response,
    )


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
