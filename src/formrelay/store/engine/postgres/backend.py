"""Transactions and locks on PostgreSQL."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg
import sqlalchemy
from sqlalchemy import Dialect, NullPool, create_engine
from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.engine import BindTyping
from sqlalchemy.exc import DBAPIError

from formrelay.base.clock import SECOND
from formrelay.base.errors import SetupError
from formrelay.store.engine.backend import NO_OWNER, Leases, Purpose
from formrelay.store.engine.postgres.connection import Connection, Server, outage
from formrelay.store.engine.postgres.leases import NodeLeases
from formrelay.store.engine.transaction import Transaction

# Advisory locks are numbers. An owner's is this plus its id, well away from those that other programs pick.
_EVERYTHING = int.from_bytes(b"form") << 32
_BACKING_UP = _EVERYTHING - 1

# Each statement must see what was committed while the locks were awaited. A node that freezes loses them.
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'"


class Postgres:
    embedded = False
    poll_interval = 2 * SECOND

    def __init__(self, url: str) -> None:
        self.dialect: Dialect = PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]
        # With a cast to its column's type, a number that is too large would be an error rather than no match.
        self.dialect.bind_typing = BindTyping.NONE
        self._server = Server(url)
        self.leases: Leases = NodeLeases(self._server)
        try:
            with self._server.connect_plainly() as connection:
                encoding = connection.info.parameter_status("server_encoding")
        except psycopg.Error as error:
            reason = " ".join(str(error).splitlines()[0].split()).removeprefix("connection failed: ")
            raise SetupError(f"Cannot reach PostgreSQL: {reason}. See that it runs, and check --database.") from None
        if encoding != "UTF8":
            raise SetupError(
                f"The database's encoding is {encoding}, which cannot hold all answers. "
                "Make one with: createdb --encoding=UTF8 --template=template0 NAME"
            )

    def connect(self, purpose: Purpose = "reading") -> Connection:
        return self._server.connect(by_index=purpose != "reading")

    def holds_schema(self) -> bool:
        with self.connect() as connection:
            return connection.execute("SELECT to_regclass('alembic_version')").fetchall() != [(None,)]

    @contextmanager
    def migrating(self) -> Iterator[sqlalchemy.Connection]:
        engine = create_engine(
            "postgresql+psycopg://", creator=self.connect, poolclass=NullPool, isolation_level="READ COMMITTED"
        )
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_EVERYTHING})")
                yield connection
        except DBAPIError as error:
            if isinstance(error.orig, psycopg.errors.InsufficientPrivilege | psycopg.errors.DuplicateTable):
                raise SetupError(
                    f"Cannot make formrelay's tables: {error.orig.diag.message_primary}. "
                    "Give --database an empty database that its user owns."
                ) from None
            raise

    def begin_read(self, connection: Connection) -> None:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def begin_write(self, connection: Connection, owner_ids: Collection[int]) -> None:
        # All take their locks in one order, and before any row, so no two can wait for each other.
        if NO_OWNER in owner_ids:
            locks = [f"pg_advisory_xact_lock({_EVERYTHING})"]
        else:
            locks = [f"pg_advisory_xact_lock_shared({_EVERYTHING})"]
            locks += [f"pg_advisory_xact_lock({_EVERYTHING + owner_id})" for owner_id in sorted(owner_ids)]
        connection.execute("; SELECT ".join([_BEGIN_WRITE, *locks]), prepare=False)

    def purge_log(self, connection: Connection) -> bool:
        """Do nothing: PostgreSQL removes deleted data later, when it vacuums and recycles its log."""
        return True

    def scrub(self, position: int) -> int | None:
        """Do nothing: PostgreSQL's files are its own."""
        return None

    def reusable_bytes(self, tx: Transaction) -> int:
        return 0

    def close(self) -> None:
        pass

    def outage(self, error: Exception) -> str | None:
        return outage(error)

    @contextmanager
    def backing_up(self) -> Iterator[Connection]:
        with closing(self.connect()) as connection:
            connection.execute(f"SET lock_timeout = 0; SELECT pg_advisory_lock({_BACKING_UP})")
            yield connection

    def is_backing_up(self, tx: Transaction) -> bool:
        return not tx.connection.execute(f"SELECT pg_try_advisory_xact_lock_shared({_BACKING_UP})").fetchone()[0]

    def stream(self, connection: Connection, sql: str) -> Generator[tuple[Any, ...], None, None]:
        yield from connection.cursor().stream(sql)

    def counter(self, connection: Connection, table: str, column: str) -> int:
        sql = "SELECT coalesce(pg_sequence_last_value(pg_get_serial_sequence(%s, %s)), 0)"
        return int(connection.execute(sql, (table, column)).fetchall()[0][0])

    def set_counter(self, connection: Connection, table: str, column: str, last: int) -> None:
        connection.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", (table, column, last))
