"""Which deliveries a transaction has just made."""

from sqlalchemy import bindparam, func, select

from formrelay.store.tables import deliveries
from formrelay.store.transaction import Statement, Transaction, by

_LAST = Statement(select(func.max(deliveries.c.number)))
_SINCE = Statement(
    select(*deliveries.c["destination_id", "event"])
    .where(*by(deliveries, "submission_id"), deliveries.c.number > bindparam("after"))
    .order_by(deliveries.c.number)
)


def last_number(tx: Transaction) -> int:
    return tx.value(_LAST) or 0


def since(tx: Transaction, respondent_id: int, after: int) -> list[tuple[int, str]]:
    """The destination and the event of each of a submission's deliveries with a number above `after`."""
    return tx.tuples(_SINCE, submission_id=respondent_id, after=after)
