"""Runs SQLAlchemy statements straight on the driver.

SQLAlchemy writes the SQL for both databases, once per statement. Its own way of running one costs many times what
SQLite takes for the query, and the tables hold only types that need no conversion.
"""

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct
from sqlalchemy import ColumnElement, Dialect, Insert, Table, Update, bindparam, insert, update
from sqlalchemy.sql import ClauseElement
from sqlalchemy.sql.compiler import SQLCompiler

from formrelay.base.caches import SizedCache
from formrelay.base.errors import FormrelayError
from formrelay.forms.model import Form
from formrelay.forms.outline import Outline
from formrelay.store.schema import destinations, forms

if TYPE_CHECKING:
    from formrelay.store.engine.kept_settings import KeptSettings

_Row = TypeVar("_Row")
COMPUTING_SECONDS = 0.02
"""How long one change may spend on quick computations before it postpones the rest."""

FormCache = SizedCache[tuple[int, int, type], Form | Outline]
"""Versions of forms, by the form's id, the version, and the class of what is kept."""


class Statement:
    def __init__(self, clause: ClauseElement, *, of_kept_columns: bool = True) -> None:
        """Without `of_kept_columns`, it writes only what is never taken from `KeptSettings`."""
        self.writes = clause.is_dml
        self.changes_settings = (
            self.writes and of_kept_columns and getattr(clause, "table", None) in (forms, destinations)
        )
        self._clause = clause
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def compiled(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """The SQL, and the values that were written into the statement itself."""
        if dialect.name not in self._compiled:
            compiler = self._clause.compile(dialect=dialect)
            assert isinstance(compiler, SQLCompiler)
            wanted = {name for bind, name in compiler.bind_names.items() if bind.required}
            expanded = compiler.construct_expanded_state(dict.fromkeys(wanted))
            values = {name: value for name, value in expanded.parameters.items() if name not in wanted}
            self._compiled[dialect.name] = expanded.statement, values
        return self._compiled[dialect.name]


def columns_of(row: type[Struct], *tables: Table) -> list[ColumnElement[Any]]:
    """For each field of `row`, the column of that name in the first table that has one."""
    return [next(table.c[name] for table in tables if name in table.c) for name in row.__struct_fields__]


def by(table: Table, *names: str) -> list[ColumnElement[bool]]:
    """Each of these columns equals the parameter of its name."""
    return [table.c[name] == bindparam(name) for name in names]


def inserting(table: Table, *names: str) -> Insert:
    return insert(table).inline().values({name: bindparam(name) for name in names})


def updating(table: Table, *names: str) -> Update:
    return update(table).values({name: bindparam(name) for name in names})


class EndedAttempt(Struct, frozen=True):
    action: str | None  # what it decided; None if its delivery was moved, discarded or erased meanwhile
    took: int
    since_queued: int


class Effects(Struct):
    """What must follow once a transaction is committed."""

    due_queues: list[tuple[int, int, int]] = []  # owner, queue, and when to look at it
    claims: dict[int, Any] = {}  # by queue: what was claimed for a runner that has yet to start
    erased_files: list[str] = []
    alerted: bool = False
    accepted: int = 0  # new submissions
    attempts: list[EndedAttempt] = []
    erased: bool = False  # personal data was removed, and must leave the database's log too


class Transaction:
    def __init__(self, connection: Any, dialect: Dialect, form_cache: FormCache) -> None:
        self.connection = connection
        self.form_cache = form_cache
        self.effects = Effects()
        self.has_written = False
        self.has_changed_settings = False
        self.kept_settings: KeptSettings | None = None  # only a change has them
        self.is_history = False  # see `enqueue.as_history`
        self.computed: dict[Hashable, Any] | None = None  # what `compute` was asked for in earlier runs of this change
        self.postponed: dict[Hashable, Callable[[], Any]] = {}
        self.computing_seconds_left = COMPUTING_SECONDS
        self.is_embedded = dialect.name == "sqlite"
        self._dialect = dialect

    def compute(self, key: Callable[[], Hashable], work: Callable[[], _Row], *, quick: bool, meanwhile: _Row) -> _Row:
        """The result of pure `work`, which must not hold up other changes. `key` names all that it depends on.

        Unless it is `quick` and this change has time left, the result is `meanwhile` for now: `Database.write` then
        undoes the change, does the work outside any transaction, and runs the change again.
        """
        if self.computed and key() in self.computed:
            return cast(_Row, self.computed[key()])
        if self.computed is None or (quick and (self.computed or self.computing_seconds_left > 0)):
            started, result = time.perf_counter(), work()
            self.computing_seconds_left -= time.perf_counter() - started
            return result
        self.postponed[key()] = work
        return meanwhile

    def kept(
        self, read: "Callable[[Transaction, list[int]], Mapping[int, tuple[_Row, int, int]]]", ids: Collection[int]
    ) -> dict[int, _Row]:
        """In a change, its owners' forms or destinations by id. See `KeptSettings.get_all`."""
        assert self.kept_settings
        return self.kept_settings.get_all(self, read, ids) if ids else {}

    def execute(self, statement: Statement, parameters: dict[str, Any]) -> Any:
        self.has_written |= statement.writes
        self.has_changed_settings |= statement.changes_settings
        sql, values = statement.compiled(self._dialect)
        return self.connection.execute(sql, values | parameters if values else parameters)

    def run(self, statement: Statement, /, **parameters: Any) -> int:
        """Run a statement, and return how many rows it changed."""
        changed: int = self.execute(statement, parameters).rowcount
        return changed

    def run_many(self, statement: Statement, rows: Iterable[Mapping[str, Any]]) -> None:
        self.has_written = True
        self.connection.cursor().executemany(statement.compiled(self._dialect)[0], rows)

    def tuples(self, statement: Statement, /, **parameters: Any) -> list[Any]:
        rows: list[Any] = self.execute(statement, parameters).fetchall()
        return rows

    def rows(self, row: Callable[..., _Row], statement: Statement, /, **parameters: Any) -> list[_Row]:
        return [row(*values) for values in self.execute(statement, parameters).fetchall()]

    def row(self, row: Callable[..., _Row], statement: Statement, /, **parameters: Any) -> _Row | None:
        found = self.execute(statement, parameters).fetchall()
        return row(*found[0]) if found else None

    def values(self, statement: Statement, /, **parameters: Any) -> list[Any]:
        return [values[0] for values in self.execute(statement, parameters).fetchall()]

    def value(self, statement: Statement, /, **parameters: Any) -> Any:
        found = self.execute(statement, parameters).fetchall()
        return found[0][0] if found else None


@contextmanager
def undone_if_refused(tx: Transaction) -> Iterator[None]:
    """Undo a block's writes if it raises a `FormrelayError`. On other failures the writer undoes the change."""
    tx.connection.execute("SAVEPOINT part")
    try:
        yield
    except FormrelayError:
        tx.connection.execute("ROLLBACK TO part")
        tx.connection.execute("RELEASE part")
        raise
    tx.connection.execute("RELEASE part")


@contextmanager
def undone(tx: Transaction) -> Iterator[None]:
    effects, has_written, tx.effects = tx.effects, tx.has_written, Effects()
    tx.connection.execute("SAVEPOINT rehearsal")
    yield
    tx.connection.execute("ROLLBACK TO rehearsal")
    tx.effects, tx.has_written = effects, has_written
