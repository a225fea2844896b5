"""API tokens. Of a secret, only its digest and its last four characters are stored."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, func, select

from formrelay.base.keys import digest
from formrelay.store.engine.for_each import ForEach
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, inserting, updating
from formrelay.store.schema import members, owners, tokens

Scope = Literal["admin", "editor", "viewer", "read", "submit"]


class Token(Struct, frozen=True):
    id: int
    owner_id: int
    form_id: int | None
    name: str
    scope: Scope
    created_at: int
    member_id: int
    last_four: str | None
    last_used_at: int | None
    member: str  # the address of who made it


_TOKENS = (
    select(*(tokens.c[name] for name in Token.__struct_fields__[:-1]), members.c.email)
    .join_from(tokens, members, members.c.id == tokens.c.member_id)
    .where(~tokens.c.revoked)
)
_NEW = ("owner_id", "member_id", "form_id", "name", "scope", "digest", "last_four", "created_at")
_ADD = Statement(inserting(tokens, *_NEW).returning(tokens.c.id))
_GET = Statement(_TOKENS.where(*by(tokens, "id", "owner_id")))
_BY_DIGEST = ForEach(
    _TOKENS.add_columns(owners.c.settings_version, tokens.c.digest)
    .join(owners, owners.c.id == tokens.c.owner_id)
    .where(*by(tokens, "digest")),
    tokens.c.digest,
)
_OF_MEMBER = Statement(_TOKENS.where(*by(tokens, "member_id")).order_by(tokens.c.id))
_NAMES = Statement(select(tokens.c.name).where(*by(tokens, "owner_id")))
_NAMES_IN_USE = Statement(select(tokens.c.name).where(*by(tokens, "owner_id"), ~tokens.c.revoked))
_RENAME = Statement(updating(tokens, "name").where(*by(tokens, "id")))
_NOTE_USE = Statement(
    updating(tokens, "last_used_at", "last_four").where(
        *by(tokens, "id"), func.coalesce(tokens.c.last_used_at, 0) < bindparam("last_used_at")
    )
)
_REVOKE = Statement(updating(tokens, "revoked").where(*by(tokens, "id")))


def add(
    tx: Transaction, owner_id: int, member_id: int, form_id: int | None, name: str, scope: Scope, secret: str, now: int
) -> Token:
    values = (owner_id, member_id, form_id, name, scope, digest(secret), secret[-4:], now)
    token_id = tx.value(_ADD, **dict(zip(_NEW, values, strict=True)))
    return tx.rows(Token, _GET, id=token_id, owner_id=owner_id)[0]


def get(tx: Transaction, owner_id: int, token_id: int) -> Token | None:
    return tx.row(Token, _GET, id=token_id, owner_id=owner_id)


def by_secrets(tx: Transaction, secrets: list[str]) -> dict[str, tuple[Token, int]]:
    """Each token with the version of its owner's settings."""
    by_digest = {digest(secret): secret for secret in secrets}
    return {by_digest[row[-1]]: (Token(*row[:-2]), row[-2]) for row in _BY_DIGEST.select(tx, [*zip(by_digest)])}


def of_member(tx: Transaction, member_id: int) -> list[Token]:
    return tx.rows(Token, _OF_MEMBER, member_id=member_id)


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[Token]:
    return read_page(tx, Token, _TOKENS.where(tokens.c.owner_id == owner_id), tokens.c.id, paging)


def names(tx: Transaction, owner_id: int) -> set[str]:
    """The names of an account's tokens, also of those that are revoked."""
    return set(tx.values(_NAMES, owner_id=owner_id))


def names_in_use(tx: Transaction, owner_id: int) -> set[str]:
    return set(tx.values(_NAMES_IN_USE, owner_id=owner_id))


def rename(tx: Transaction, token_id: int, name: str) -> None:
    tx.run(_RENAME, id=token_id, name=name)


def note_use(tx: Transaction, token_id: int, at: int, last_four: str) -> None:
    tx.run(_NOTE_USE, id=token_id, last_used_at=at, last_four=last_four)


def revoke(tx: Transaction, token_id: int) -> None:
    tx.run(_REVOKE, id=token_id, revoked=True)
