"""Lists, a page at a time. A cursor is the number of the last row seen, so a page costs the same anywhere."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct
from sqlalchemy import ColumnElement, Select

from formrelay.store.engine.transaction import Statement, Transaction

_Row = TypeVar("_Row")


class Paging(Struct, frozen=True):
    limit: int = 100
    after: int | None = None
    newest_first: bool = False


class Page(Struct, Generic[_Row], frozen=True):
    items: list[_Row]
    next: int | None


def read_page(
    tx: Transaction, row: Callable[..., _Row], query: Select[Any], number: ColumnElement[int], paging: Paging
) -> Page[_Row]:
    if paging.after is not None:
        query = query.where(number < paging.after if paging.newest_first else number > paging.after)
    query = query.add_columns(number.label("cursor")).order_by(number.desc() if paging.newest_first else number)
    found = tx.tuples(Statement(query.limit(paging.limit + 1)))
    shown = found[: paging.limit]
    return Page([row(*values[:-1]) for values in shown], shown[-1][-1] if len(found) > len(shown) else None)
