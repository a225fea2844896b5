"""Statements that run for many rows of parameters.

PostgreSQL would need a round trip for each row, so it gets them all as one JSON parameter, and runs the statement once.
SQLite runs a query for each row, and a write for a few rows at a time.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
from sqlalchemy import BindParameter, Column, Dialect, Insert, LargeBinary, Select, Table, Update, literal_column
from sqlalchemy.dialects.sqlite.base import SQLiteDialect
from sqlalchemy.sql.visitors import replacement_traverse

from formrelay.store.engine.transaction import Statement, Transaction

Rows = Sequence[tuple[Any, ...]]

_GIVEN = "jsonb_array_elements(CAST(%(rows)s AS jsonb)) AS given"
_AT_A_TIME = 20
_NUL_OR_SOH = re.compile(rb"\\\\|\\u000([01])")


class ForEach:
    """`parameters` are columns with the names and types of the statement's parameters, in the order of a row.

    The statement may not see what it has written for earlier rows, and must update a row only once.
    """

    def __init__(self, clause: "Select[*tuple[Any, ...]] | Insert | Update", *parameters: Column[Any]) -> None:
        assert not Statement(clause).changes_settings  # which only `Transaction.execute` would notice
        self._clause = clause
        self._parameters = parameters

    def select(self, tx: Transaction, rows: Rows) -> list[Any]:
        """All that the query finds, for one row after another."""
        if tx.is_embedded:
            execute, sql = tx.connection.execute, self._for_sqlite
            return [found for row in rows for found in execute(sql, row).fetchall()]
        return self._run_on_postgresql(tx, rows).fetchall() if rows else []

    def run(self, tx: Transaction, rows: Rows) -> None:
        if not rows:
            return
        tx.has_written = True
        if tx.is_embedded:
            self._write_to_sqlite(tx, rows)
        else:
            self._run_on_postgresql(tx, rows)

    def insert(self, tx: Transaction, rows: Rows) -> Sequence[int]:
        """Run an insertion into a numbered table, and return the rows' numbers."""
        if not rows:
            return ()
        tx.has_written = True
        if not tx.is_embedded:
            return sorted([number for (number,) in self._run_on_postgresql(tx, rows).fetchall()])
        self._write_to_sqlite(tx, rows)
        [(last,)] = tx.connection.execute("SELECT last_insert_rowid()").fetchall()
        return range(last - len(rows) + 1, last + 1)

    def _write_to_sqlite(self, tx: Transaction, rows: Rows) -> None:
        if whole := len(rows) - len(rows) % _AT_A_TIME:
            values = ([*chain.from_iterable(rows[at : at + _AT_A_TIME])] for at in range(0, whole, _AT_A_TIME))
            tx.connection.executemany(self._several_for_sqlite, values)
        if whole < len(rows):
            tx.connection.executemany(self._for_sqlite, rows[whole:])

    def _run_on_postgresql(self, tx: Transaction, rows: Rows) -> Any:
        if len(rows) == 1:  # which may be large, and is quicker without JSON
            return tx.execute(self._for_one, dict(zip(self._names, rows[0], strict=True)))
        given = msgspec.json.encode(rows)
        if b"\\u000" in given:  # text is stored as `postgres.connection` escapes it
            given = _NUL_OR_SOH.sub(lambda found: rb"\u0001" + found[1] if found[1] else found[0], given)
        return tx.connection.execute(self._for_postgresql, {"rows": given.decode()})

    @cached_property
    def _names(self) -> list[str]:
        return [column.name for column in self._parameters]

    @cached_property
    def _number(self) -> Column[Any] | None:
        table = self._clause.table if isinstance(self._clause, Insert) else None
        return table.autoincrement_column if isinstance(table, Table) else None

    @cached_property
    def _for_one(self) -> Statement:
        clause = self._clause
        return Statement(
            clause if isinstance(clause, Select) or self._number is None else clause.returning(self._number)
        )

    @cached_property
    def _for_sqlite(self) -> str:
        return self._written(SQLiteDialect(), [f"?{index + 1}" for index in range(len(self._parameters))])

    @cached_property
    def _several_for_sqlite(self) -> str:
        row = f"({', '.join('?' * len(self._parameters))})"
        sql = self._written(SQLiteDialect(), [f"given.column{index + 1}" for index in range(len(self._parameters))])
        return self._writing_from(sql, f"(VALUES {', '.join([row] * _AT_A_TIME)}) AS given")

    @cached_property
    def _for_postgresql(self) -> str:
        from sqlalchemy.dialects.postgresql.base import PGDialect  # an installation on SQLite never loads it

        dialect = PGDialect()  # type: ignore[no-untyped-call]
        values = [
            f"decode(given.value->>{index}, 'base64')"
            if isinstance(column.type, LargeBinary)
            else f"CAST(given.value->>{index} AS {column.type.compile(dialect)})"
            for index, column in enumerate(self._parameters)
        ]
        sql = self._written(dialect, values)
        if isinstance(self._clause, Select):  # the offset keeps the planner from making one large join of it
            return f"SELECT found.* FROM {_GIVEN}, LATERAL (({sql}) OFFSET 0) AS found"
        return self._writing_from(sql, _GIVEN) + ("" if self._number is None else f" RETURNING {self._number.name}")

    def _writing_from(self, sql: str, given: str) -> str:
        if isinstance(self._clause, Update):
            return sql.replace(" WHERE ", f" FROM {given} WHERE ", 1)
        into, _, row = sql.partition(" VALUES (")
        return f"{into} SELECT {row.removesuffix(')')} FROM {given}"

    def _written(self, dialect: Dialect, values: list[str]) -> str:
        """The SQL, with these texts in place of the parameters."""
        texts = dict(zip(self._names, values, strict=True))

        def replace(element: Any, **_: Any) -> Any:
            is_parameter = isinstance(element, BindParameter) and element.required
            return literal_column(texts[element.key], element.type) if is_parameter else None

        clause: Any = replacement_traverse(self._clause, {}, replace)
        return str(clause.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
