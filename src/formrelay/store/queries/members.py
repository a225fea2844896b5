"""The members of accounts. A removed member keeps a row, so that the revisions that they made still name them."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import select

from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.schema import members, owners

Role = Literal["viewer", "editor", "admin"]


class Member(Struct, frozen=True):
    id: int
    owner_id: int
    email: str
    role: Role
    alerts: bool | None  # None until the member has chosen
    created_at: int
    has_password: bool
    account: str  # the address that the account was made with, which is its name

    @property
    def gets_alerts(self) -> bool:
        return self.role == "admin" if self.alerts is None else bool(self.alerts)


MEMBERS = (
    select(
        *members.c["id", "owner_id", "email", "role", "alerts", "created_at"],
        members.c.password_hash.is_not(None),
        owners.c.email.label("account"),
    )
    .join_from(members, owners)
    .where(~members.c.removed)
)
_THIS = by(members, "id")
_ADD = Statement(inserting(members, "owner_id", "email", "role", "created_at").returning(members.c.id))
_GET = Statement(MEMBERS.where(*by(members, "id", "owner_id")))
_WITH_EMAIL = Statement(MEMBERS.where(*by(members, "email")).order_by(members.c.id))
_OF_OWNER = Statement(MEMBERS.where(*by(members, "owner_id")).order_by(members.c.id))
_PASSWORDS = Statement(
    select(*members.c["id", "password_hash"])
    .where(*by(members, "email"), members.c.password_hash.is_not(None))
    .order_by(members.c.id)
)
_SET_PASSWORD = Statement(updating(members, "password_hash").where(*_THIS))
_CHANGE = Statement(updating(members, "role", "alerts").where(*_THIS))
_REMOVE = Statement(updating(members, "removed", "password_hash").where(*_THIS))


def add(tx: Transaction, owner_id: int, email: str, role: Role, now: int) -> Member:
    member_id = tx.value(_ADD, owner_id=owner_id, email=email, role=role, created_at=now)
    return tx.rows(Member, _GET, id=member_id, owner_id=owner_id)[0]


def get(tx: Transaction, owner_id: int, member_id: int) -> Member | None:
    return tx.row(Member, _GET, id=member_id, owner_id=owner_id)


def with_email(tx: Transaction, email: str) -> list[Member]:
    """The members of all accounts who have an address, oldest first."""
    return tx.rows(Member, _WITH_EMAIL, email=email)


def of_owner(tx: Transaction, owner_id: int) -> list[Member]:
    return tx.rows(Member, _OF_OWNER, owner_id=owner_id)


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[Member]:
    return read_page(tx, Member, MEMBERS.where(members.c.owner_id == owner_id), members.c.id, paging)


def password_hashes(tx: Transaction, email: str) -> dict[int, str]:
    """The password hashes of an address in all accounts, by member."""
    return dict(tx.tuples(_PASSWORDS, email=email))


def set_password_hash(tx: Transaction, member_id: int, hashed: str) -> None:
    tx.run(_SET_PASSWORD, id=member_id, password_hash=hashed)


def change(tx: Transaction, member: Member) -> None:
    tx.run(_CHANGE, id=member.id, role=member.role, alerts=member.alerts)


def remove(tx: Transaction, member_id: int) -> None:
    tx.run(_REMOVE, id=member_id, removed=True, password_hash=None)
