"""What lets a browser in: links that set a password once, and sessions. Only digests are stored."""

from typing import Literal

from sqlalchemy import bindparam, delete

from formrelay.keys import digest
from formrelay.store.tables import sign_ins
from formrelay.store.transaction import Statement, Transaction, by, inserting

Kind = Literal["link", "session"]

_ADD = Statement(inserting(sign_ins, "digest", "owner_id", "kind", "expires_at"))
_REMOVE_ALL = Statement(delete(sign_ins).where(*by(sign_ins, "owner_id", "kind")))
_REMOVE_EXPIRED = Statement(delete(sign_ins).where(sign_ins.c.expires_at <= bindparam("now")))


def add(tx: Transaction, owner_id: int, kind: Kind, secret: str, expires_at: int) -> None:
    tx.run(_ADD, digest=digest(secret), owner_id=owner_id, kind=kind, expires_at=expires_at)


def remove_all(tx: Transaction, owner_id: int, kind: Kind) -> None:
    tx.run(_REMOVE_ALL, owner_id=owner_id, kind=kind)


def remove_expired(tx: Transaction, now: int) -> None:
    tx.run(_REMOVE_EXPIRED, now=now)
