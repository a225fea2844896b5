"""What lets a browser in: links that set a password once, and sessions. Only digests are stored."""

from typing import Literal

from sqlalchemy import bindparam, delete

from formrelay.base.keys import digest
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting
from formrelay.store.queries.members import MEMBERS, Member
from formrelay.store.schema import sign_ins

Kind = Literal["link", "session", "switch"]
"""A switch lets a session move to another account, whose password was the one that it was started with."""

_ADD = Statement(inserting(sign_ins, "digest", "member_id", "kind", "expires_at", "made_by"))
_MEMBER = Statement(
    MEMBERS.join(sign_ins).where(*by(sign_ins, "digest", "kind"), sign_ins.c.expires_at > bindparam("now"))
)
_REMOVE = Statement(delete(sign_ins).where(*by(sign_ins, "digest")))
_REMOVE_LINKS = Statement(delete(sign_ins).where(*by(sign_ins, "member_id"), sign_ins.c.kind == "link"))
_REMOVE_MADE_BY = Statement(delete(sign_ins).where(*by(sign_ins, "made_by")))
_REMOVE_ALL = Statement(delete(sign_ins).where(*by(sign_ins, "member_id")))
_REMOVE_EXPIRED = Statement(delete(sign_ins).where(sign_ins.c.expires_at <= bindparam("now")))


def add(tx: Transaction, member_id: int, kind: Kind, secret: str, expires_at: int, made_by: int | None = None) -> None:
    tx.run(_ADD, digest=digest(secret), member_id=member_id, kind=kind, expires_at=expires_at, made_by=made_by)


def remove_links(tx: Transaction, member_id: int) -> None:
    tx.run(_REMOVE_LINKS, member_id=member_id)


def remove_links_made_by(tx: Transaction, member_id: int) -> None:
    tx.run(_REMOVE_MADE_BY, made_by=member_id)


def remove_all(tx: Transaction, member_id: int) -> None:
    tx.run(_REMOVE_ALL, member_id=member_id)


def remove_expired(tx: Transaction, now: int) -> None:
    tx.run(_REMOVE_EXPIRED, now=now)


def remove(tx: Transaction, secret: str) -> None:
    tx.run(_REMOVE, digest=digest(secret))


def member_of(tx: Transaction, kind: Kind, secret: str, now: int) -> Member | None:
    return tx.row(Member, _MEMBER, digest=digest(secret), kind=kind, now=now)
