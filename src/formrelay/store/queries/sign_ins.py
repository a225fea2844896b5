"""What lets a browser in: links that set a password once, and sessions. Only digests are stored."""

from typing import Literal

from sqlalchemy import bindparam, delete, select

from formrelay.base.keys import digest
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting
from formrelay.store.queries.owners import Owner
from formrelay.store.schema import owners, sign_ins

Kind = Literal["link", "session"]

_ADD = Statement(inserting(sign_ins, "digest", "owner_id", "kind", "expires_at"))
_OWNER = Statement(
    select(*columns_of(Owner, owners))
    .join_from(sign_ins, owners)
    .where(*by(sign_ins, "digest", "kind"), sign_ins.c.expires_at > bindparam("now"))
)
_REMOVE = Statement(delete(sign_ins).where(*by(sign_ins, "digest")))
_REMOVE_ALL = Statement(delete(sign_ins).where(*by(sign_ins, "owner_id", "kind")))
_REMOVE_EXPIRED = Statement(delete(sign_ins).where(sign_ins.c.expires_at <= bindparam("now")))


def add(tx: Transaction, owner_id: int, kind: Kind, secret: str, expires_at: int) -> None:
    tx.run(_ADD, digest=digest(secret), owner_id=owner_id, kind=kind, expires_at=expires_at)


def remove_all(tx: Transaction, owner_id: int, kind: Kind) -> None:
    tx.run(_REMOVE_ALL, owner_id=owner_id, kind=kind)


def remove_expired(tx: Transaction, now: int) -> None:
    tx.run(_REMOVE_EXPIRED, now=now)


def remove(tx: Transaction, secret: str) -> None:
    tx.run(_REMOVE, digest=digest(secret))


def owner_of(tx: Transaction, kind: Kind, secret: str, now: int) -> Owner | None:
    return tx.row(Owner, _OWNER, digest=digest(secret), kind=kind, now=now)
