"""API tokens. Only their digests are stored."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import delete, select

from formrelay.base.keys import digest
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting
from formrelay.store.schema import tokens

Scope = Literal["admin", "read", "submit"]


class Token(Struct, frozen=True):
    id: int
    owner_id: int
    form_id: int | None
    name: str
    scope: Scope
    created_at: int


_COLUMNS = columns_of(Token, tokens)
_ADD = Statement(inserting(tokens, "owner_id", "form_id", "name", "scope", "digest", "created_at").returning(*_COLUMNS))
_GET = Statement(select(*_COLUMNS).where(*by(tokens, "id", "owner_id")))
_BY_SECRET = Statement(select(*_COLUMNS).where(*by(tokens, "digest")))
_REMOVE = Statement(delete(tokens).where(*by(tokens, "id")))


def add(tx: Transaction, owner_id: int, form_id: int | None, name: str, scope: Scope, secret: str, now: int) -> Token:
    values = {"owner_id": owner_id, "form_id": form_id, "name": name, "scope": scope}
    return tx.rows(Token, _ADD, **values, digest=digest(secret), created_at=now)[0]


def get(tx: Transaction, owner_id: int, token_id: int) -> Token | None:
    return tx.row(Token, _GET, id=token_id, owner_id=owner_id)


def by_secret(tx: Transaction, secret: str) -> Token | None:
    return tx.row(Token, _BY_SECRET, digest=digest(secret))


def page(tx: Transaction, owner_id: int, paging: Paging) -> Page[Token]:
    return read_page(tx, Token, select(*_COLUMNS).where(tokens.c.owner_id == owner_id), tokens.c.id, paging)


def remove(tx: Transaction, token_id: int) -> None:
    tx.run(_REMOVE, id=token_id)
