"""Owners: the accounts, each named by the address of its first admin."""

from msgspec import Struct
from sqlalchemy import delete, select

from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting
from formrelay.store.schema import owners


class Owner(Struct, frozen=True):
    id: int
    email: str
    created_at: int


_OWNERS = select(*columns_of(Owner, owners))
_ADD = Statement(inserting(owners, "email", "created_at").returning(owners.c.id))
_GET = Statement(_OWNERS.where(*by(owners, "id")))
_BY_EMAIL = Statement(_OWNERS.where(*by(owners, "email")))
_ALL = Statement(_OWNERS.order_by(owners.c.id))
_REMOVE = Statement(delete(owners).where(*by(owners, "id")))


def add(tx: Transaction, email: str, now: int) -> Owner:
    return Owner(tx.value(_ADD, email=email, created_at=now), email, now)


def get(tx: Transaction, owner_id: int) -> Owner | None:
    return tx.row(Owner, _GET, id=owner_id)


def by_email(tx: Transaction, email: str) -> Owner | None:
    return tx.row(Owner, _BY_EMAIL, email=email)


def everyone(tx: Transaction) -> list[Owner]:
    return tx.rows(Owner, _ALL)


def remove(tx: Transaction, owner_id: int) -> None:
    tx.run(_REMOVE, id=owner_id)
    tx.effects.erased = True
