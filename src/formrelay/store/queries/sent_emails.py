"""Queries on the emails that each owner's destinations have sent lately."""

from sqlalchemy import bindparam, delete, select, update

from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.schema import sent_emails

_OWN = by(sent_emails, "owner_id")
_ADD = Statement(inserting(sent_emails, "owner_id", "sent_at").returning(sent_emails.c.id))
_REMOVE = Statement(delete(sent_emails).where(*by(sent_emails, "id")))
_REMOVE_OLD = Statement(delete(sent_emails).where(*_OWN, sent_emails.c.sent_at <= bindparam("until")))
_BRING_FORWARD = Statement(
    update(sent_emails).values(sent_at=bindparam("now")).where(*_OWN, sent_emails.c.sent_at > bindparam("now"))
)
_NTH_NEWEST = Statement(
    select(sent_emails.c.sent_at).where(*_OWN).order_by(sent_emails.c.sent_at.desc()).limit(1).offset(bindparam("skip"))
)


def add(tx: Transaction, owner_id: int, now: int) -> int:
    email_id: int = tx.value(_ADD, owner_id=owner_id, sent_at=now)
    return email_id


def remove(tx: Transaction, email_id: int) -> None:
    tx.run(_REMOVE, id=email_id)


def keep_between(tx: Transaction, owner_id: int, after: int, now: int) -> None:
    """Forget older emails. Those that seem to be later, because the clock was set back, count as sent `now`."""
    tx.run(_REMOVE_OLD, owner_id=owner_id, until=after)
    tx.run(_BRING_FORWARD, owner_id=owner_id, now=now)


def nth_newest(tx: Transaction, owner_id: int, number: int) -> int | None:
    """When that email was sent, counting from 1. None if there are fewer."""
    sent_at: int | None = tx.value(_NTH_NEWEST, owner_id=owner_id, skip=number - 1)
    return sent_at
