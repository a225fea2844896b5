"""Makes a destination's tables and adds to them, and never touches one that is not its own.

Each table carries a mark: a constraint that is always true, named after the installation and the form. Unlike a comment
it is not something that users replace, and unlike an OID it survives a dump. The table `_formrelay_T` is the ledger. It
has a row for each submission, and its comment holds the `State`, which so outlives emptying every table.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from psycopg import sql

from formrelay.destinations.interface import Target
from formrelay.destinations.settings import PasswordSecrets
from formrelay.destinations.types.postgresql.connection import Connection, fetch, quoted_name
from formrelay.destinations.types.postgresql.failures import NotOurs
from formrelay.destinations.types.postgresql.settings import TableSettings, address_of
from formrelay.destinations.types.postgresql.writing import LEDGER_COLUMNS, Writer, as_json, ledger_name, records
from formrelay.net.outcomes import AttemptFailed
from formrelay.payloads.tables.layout import CHOICES_COLUMNS, COLUMNS_COLUMNS, Column, Layout, Table, main_name

TableTarget = Target[TableSettings, PasswordSecrets]

_MARK = "formrelay_"
_OTHER_NAME = 'Put another name in "table" or in "schema".'
# Statistics lag behind a table that is being filled, and a plan made from them would read all of it for each batch.
_BEGIN = """
    SELECT coalesce($1, current_schema()), current_setting('server_encoding'),
        set_config('statement_timeout', $2, true), set_config('idle_in_transaction_session_timeout', $2, true),
        set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('formrelay'), hashtext($1))"
_RELATIONS = """
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_constraint m ON m.conrelid = c.oid AND m.contype = 'c' AND m.conname ~ '^formrelay_[0-9a-f]{32}$'
    WHERE n.nspname = $1 AND c.relname = ANY ($2::name[])
"""
_SIGNATURE = f"""
    SELECT c.oid, c.relnatts, m.conname, CASE c.relname WHEN $3 THEN md5(obj_description(c.oid, 'pg_class')) END
    {_RELATIONS} ORDER BY c.relname
"""
_DESCRIBE = f"""
    SELECT c.relname, m.conname, obj_description(c.oid, 'pg_class'),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    {_RELATIONS}
"""


class State(Struct):
    """What the database remembers of its destination. Renaming a field here breaks users' tables."""

    destination_id: int
    form_version: int
    only: tuple[str, ...] | None
    tables: list[Table]


class _Found(Struct):
    comment: str | None
    columns: list[str]


class Catalog:
    """One connection's knowledge of one destination's tables."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._writer: Writer | None = None
        self._made_for: Any = None
        self._signature: list[Any] = []

    async def open(self, target: TableTarget, *, thorough: bool = False) -> Writer:
        """Start a transaction's work: wait for any other attempt to end, and bring the tables up to date.

        With `thorough`, nothing that was seen earlier is trusted, and `target` is known to be up to date.
        """
        settings, origin = target.settings, target.origin
        milliseconds = str(int(settings.timeout * 1000) + 1000)  # only to free the locks after a lost connection
        [(schema, encoding, *_)] = await fetch(self._connection, _BEGIN, settings.schema, milliseconds)
        if schema is None:
            raise AttemptFailed('The account has no default schema that it may use. Name one in "schema".')
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise AttemptFailed(f"The database's encoding, {encoding}, cannot hold every answer. Use one with UTF8.")
        name = settings.table or main_name(origin.versions[0].key)
        await self._connection.execute(_LOCK, [quoted_name(schema, name)])
        made_for = schema, settings, len(origin.versions), origin.generation
        writer = self._writer
        if thorough or not writer or made_for != self._made_for or await self._sign(writer) != self._signature:
            writer = await _Setup(self._connection, target, schema, name, thorough).run()
            self._writer, self._made_for, self._signature = writer, made_for, await self._sign(writer)
        return writer

    async def _sign(self, writer: Writer) -> list[Any]:
        """What changes if a table is dropped, replaced or taken over, or if another node has added to it."""
        ledger = ledger_name(writer.layout.name)
        return await fetch(self._connection, _SIGNATURE, writer.schema, _names(writer.layout), ledger)


def _names(layout: Layout) -> list[str]:
    tables = (table.name for table in layout.tables)
    return [ledger_name(layout.name), *tables, layout.columns_table, layout.choices_table]


class _Setup:
    def __init__(self, connection: Connection, target: TableTarget, schema: str, name: str, thorough: bool) -> None:
        self._connection = connection
        self._target = target
        self._schema, self._name = schema, name
        self._thorough = thorough
        self._mark = _MARK + target.origin.identity
        self._ledger = ledger_name(name)

    async def run(self) -> Writer:
        target = self._target
        found = await self._find([self._name, self._ledger])
        old = self._read_state(found)
        known = old.tables if old else []
        found |= await self._find([table.name for table in known])
        taken = {name: each.columns for name, each in found.items()} if old else {}
        make = partial(Layout, self._name, target.origin.versions[::-1], target.settings.only, known, taken)
        layout = await asyncio.to_thread(make)
        found = await self._find(_names(layout))
        if not old and found.keys() & {table.name for table in layout.tables}:
            raise self._unexplained(found)
        if not await fetch(self._connection, "SELECT FROM pg_namespace WHERE nspname = $1", self._schema):
            await self._connection.execute(f"CREATE SCHEMA {quoted_name(self._schema)}")
        await self._make(self._ledger, LEDGER_COLUMNS, LEDGER_COLUMNS[:1], found)
        for table in layout.tables:
            await self._make(table.name, table.columns, table.primary_key, found)
        if any(_lacks(found.get(table.name), table.columns) for table in known):
            # A table or column was dropped, and its values with it. The next backfill sees that nothing is current.
            await self._connection.execute(f"UPDATE {self._in_schema(self._ledger)} SET generation = -1")
        state = State(target.destination_id, len(layout.versions), target.settings.only, layout.tables)
        comment = msgspec.json.encode(state).decode()
        if is_new := not old or comment != found[self._ledger].comment:
            text = sql.Literal(comment).as_string(self._connection)
            await self._connection.execute(f"COMMENT ON TABLE {self._in_schema(self._ledger)} IS {text}")
        for name, columns, rows in (
            (layout.columns_table, COLUMNS_COLUMNS, layout.column_rows()),
            (layout.choices_table, CHOICES_COLUMNS, layout.choice_rows()),
        ):
            if await self._make(name, columns, (), found) or is_new or self._thorough:
                await self._describe(name, columns, rows)
        return Writer(self._connection, self._schema, layout, target.destination_id, target.origin.generation)

    def _in_schema(self, name: str) -> str:
        return quoted_name(self._schema, name)

    async def _find(self, names: list[str]) -> dict[str, _Found]:
        """Those of the tables that exist. Each must have been made for this form."""
        found = {}
        for name, mark, comment, columns in await fetch(self._connection, _DESCRIBE, self._schema, names):
            if mark != self._mark:
                maker = "was made for another form, or by another formrelay" if mark else "was not made by formrelay"
                shown = self._name if mark and name == self._ledger else name
                raise NotOurs(f"The table {self._in_schema(shown)} {maker}, so it is left alone. {_OTHER_NAME}")
            found[name] = _Found(comment, columns)
        return found

    def _read_state(self, found: dict[str, _Found]) -> State | None:
        if self._ledger not in found:
            return None
        try:
            state = msgspec.json.decode(found[self._ledger].comment or "", type=State)
        except msgspec.DecodeError:
            raise self._unexplained(found) from None
        if not self._may_follow(state.destination_id):
            raise NotOurs(
                f"The table {self._in_schema(self._name)} is used by destination {state.destination_id}. "
                f"{_OTHER_NAME} Or remove that destination, and then run a backfill of this one."
            )
        return state

    def _may_follow(self, destination_id: int) -> bool:
        """Whether the destination that wrote last is this one, or has been removed or pointed at other tables."""
        target = self._target
        if destination_id == target.destination_id:
            return True
        if (other := target.origin.destinations.get(destination_id)) is None:
            # A late attempt of a removed destination has never heard of the one that followed it.
            return self._thorough or destination_id < target.destination_id
        if not isinstance(other, TableSettings):
            return True
        databases = {address_of(each.url).database for each in (other, target.settings)} - {""}
        return other.table != self._name or other.schema not in (None, self._schema) or len(databases) > 1

    def _unexplained(self, found: Iterable[str]) -> NotOurs:
        return NotOurs(
            f"The table {self._in_schema(self._ledger)} or its comment is missing, so the meaning of the columns is "
            f"not known. Restore it, or drop {', '.join(sorted(found))} and run a backfill. {_OTHER_NAME}"
        )

    async def _make(
        self, name: str, columns: Sequence[Column], primary_key: Sequence[Column], found: dict[str, _Found]
    ) -> bool:
        """Make a table, or the columns that it lacks. Returns whether there were any."""
        lacking = [f"{quoted_name(column.name)} {column.type}" for column in _lacks(found.get(name), columns)]
        if name not in found:
            lacking.append(f"CONSTRAINT {self._mark} CHECK (true)")
            if primary_key:
                lacking.append(f"PRIMARY KEY ({', '.join(column.name for column in primary_key)})")
            await self._connection.execute(f"CREATE TABLE {self._in_schema(name)} ({', '.join(lacking)})")
        elif lacking:
            await self._connection.execute(f"ALTER TABLE {self._in_schema(name)} ADD {', ADD '.join(lacking)}")
        return bool(lacking)

    async def _describe(self, name: str, columns: Sequence[Column], rows: Iterable[Sequence[Any]]) -> None:
        """Make `T__columns` or `T__choices` hold these rows. Those that are right already stay as they are."""
        table, names = self._in_schema(name), ", ".join(quoted_name(column.name) for column in columns)
        given = await asyncio.to_thread(as_json, rows)
        await self._connection.execute(
            f"""
            WITH given AS (SELECT * FROM {records(columns)}), outdated AS (
                DELETE FROM {table} WHERE ctid IN (
                    SELECT held.ctid FROM {table} held WHERE NOT EXISTS (
                        SELECT FROM given WHERE ROW(given.*)::text = ROW({names})::text
                    )
                )
            )
            INSERT INTO {table} ({names}) SELECT * FROM given EXCEPT SELECT {names} FROM {table} ORDER BY 1, 2
            """,
            [given],
        )


def _lacks(table: _Found | None, columns: Sequence[Column]) -> list[Column]:
    present = set(table.columns if table else ())
    return [column for column in columns if column.name not in present]
