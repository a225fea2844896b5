"""Writes submissions into tables that exist, inside the caller's transaction.

Rows travel as one JSON parameter for each table, and are inserted or updated by their primary key. So the columns that
users have added keep their values. The ledger remembers each submission's revision, also after a deletion, and a
message with a lower one is skipped. Many new submissions at once go by COPY, which costs the database a third as much.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from itertools import starmap
from typing import Any

import psycopg
from msgspec import Struct, defstruct

from formrelay.destinations.interface import AnyMessage, Inventory
from formrelay.destinations.types.postgresql.connection import Connection, fetch, quoted_name
from formrelay.destinations.types.postgresql.copying import as_csv, copy_into, json_without_nul
from formrelay.payloads.tables.layout import Column, Layout, Table
from formrelay.payloads.tables.rows import Row, RowMaker

LEDGER_COLUMNS = (
    Column("submission_id", "uuid"),
    Column("respondent_id", "bigint"),
    Column("revision", "integer"),
    Column("row_count", "integer"),  # in all tables together; 0 after a deletion
    Column("destination_id", "bigint"),
    Column("generation", "bigint"),
)

_FEWEST_COPIED = 20  # for fewer submissions, the round trips of COPY cost more than it saves
_MOST_BYTES = 2**20  # a transaction takes no further slice after these, so that a slow line can keep to the timeout
_MOST_IN_SLICE = 64  # messages
_SLICE_SECONDS = 0.005
_FIRST_SLICE_SECONDS = 0.002  # the database has nothing to do until the first is made
_MEMBERS = [f"c{position}" for position in range(1600)]  # a row's JSON has these in place of the columns' long names

_Statement = tuple[str, list[str]]


def ledger_name(table: str) -> str:
    return f"_formrelay_{table}"


@cache
def _record_type(width: int) -> type[Struct]:
    """A struct is made and encoded several times faster than a dict."""
    return defstruct("Record", [(member, Any, None) for member in _MEMBERS[:width]], omit_defaults=True, gc=False)


def as_json(rows: Iterable[Sequence[Any]]) -> str:
    """Rows as `records` reads them."""
    listed = list(rows)
    return json_without_nul(list(starmap(_record_type(len(listed[0])), listed)) if listed else [])


def records(columns: Sequence[Column], parameter: int = 1) -> str:
    """SQL for the rows in a parameter."""
    members = ", ".join(f"{member} {column.type}" for member, column in zip(_MEMBERS, columns, strict=False))
    return f"json_to_recordset(${parameter}) AS given ({members})"


def _upsert(table: str, columns: Sequence[Column], key_length: int) -> str:
    names = [quoted_name(column.name) for column in columns]
    changes = ", ".join(f"{name} = excluded.{name}" for name in names[key_length:])
    return (
        f"INSERT INTO {table} ({', '.join(names)}) SELECT * FROM {records(columns)} "
        f"ON CONFLICT ({', '.join(names[:key_length])}) DO UPDATE SET {changes}"
    )


def _prune(table: str, key: Sequence[Column]) -> str:
    """SQL that removes the rows of some submissions, except those with the given keys."""
    return (
        f"DELETE FROM {table} WHERE _id = ANY (string_to_array($1, ',')::uuid[]) "
        f"AND ({', '.join(column.name for column in key)}) NOT IN (SELECT * FROM {records(key, 2)})"
    )


def _has_room(size: int, deadline: float) -> bool:
    return size < _MOST_BYTES and time.monotonic() < deadline


def _leading_new(messages: Sequence[AnyMessage], held: Iterable[str]) -> Iterator[AnyMessage]:
    """The first messages, as far as each is small and adds a submission that the tables never had."""
    seen = set(held)
    for message in messages:
        if message.large or message.event == "deleted" or message.revision.submission_id in seen:
            return
        seen.add(message.revision.submission_id)
        yield message


@asynccontextmanager
async def _pipeline(connection: Connection) -> AsyncIterator[None]:
    """A pipeline that raises its first failure. psycopg would log the second, whose words may quote answers."""
    failures: list[Exception] = []
    try:
        async with connection.pipeline():
            try:
                yield
            except Exception as error:
                failures.append(error)
    except psycopg.Error as error:
        failures.append(error)
    if failures:
        raise failures[0]


class Writer:
    def __init__(
        self, connection: Connection, schema: str, layout: Layout, destination_id: int, generation: int
    ) -> None:
        self.schema, self.layout = schema, layout
        self._connection = connection
        self._written_by = destination_id, generation
        self._maker = RowMaker(layout)
        self._ledger = quoted_name(schema, ledger_name(layout.name))
        self._names = {table: quoted_name(schema, table.name) for table in layout.tables}
        self._upserts = {each: _upsert(name, each.columns, len(each.primary_key)) for each, name in self._names.items()}

    async def write(self, messages: Sequence[AnyMessage], seconds: float) -> int:
        """Write messages in order, and stop early after about `seconds` or `_MOST_BYTES`. Returns their count."""
        deadline = time.monotonic() + seconds
        held = await fetch(
            self._connection,
            f"SELECT submission_id::text, revision FROM {self._ledger} "
            "WHERE submission_id = ANY (string_to_array($1, ',')::uuid[])",
            ",".join(message.revision.submission_id for message in messages),
        )
        revisions, done, size = dict(held), 0, 0
        if len(new := list(_leading_new(messages, revisions))) >= _FEWEST_COPIED:
            # COPY fails on a row that is there already. The statements below replace it, or fail with the real cause.
            with suppress(psycopg.Error):
                async with self._connection.transaction():
                    return await self._copy_new(new, deadline)
        # In a pipeline, the database stores one slice while the next is made.
        async with _pipeline(self._connection):
            while done < len(messages) and (not done or _has_room(size, deadline)):
                make = partial(self._slice, _SLICE_SECONDS if done else _FIRST_SLICE_SECONDS)
                if messages[done].large:
                    count, statements = await asyncio.to_thread(make, messages[done : done + 1], revisions)
                else:
                    count, statements = make(messages[done : done + _MOST_IN_SLICE], revisions)
                for query, parameters in statements:
                    await self._connection.execute(query, parameters)
                    size += sum(map(len, parameters))
                done += count
                await asyncio.sleep(0)
        return done

    async def _copy_new(self, messages: Sequence[AnyMessage], deadline: float) -> int:
        """The database stores the main table's rows while more are made. Those of the other tables follow."""
        main = self.layout.tables[0]
        waiting: defaultdict[Table, list[bytes]] = defaultdict(list)
        edited: list[str] = []  # submissions that may have earlier entries, if the ledger was emptied
        edited_rows: defaultdict[Table, list[Row]] = defaultdict(list)
        ledger: list[Row] = []
        size = 0
        async with copy_into(self._connection, self._names[main], main.columns) as copy:
            while len(ledger) < len(messages) and (not size or _has_room(size, deadline)):
                rows: defaultdict[Table, list[Row]] = defaultdict(list)
                pause_at = time.perf_counter() + _SLICE_SECONDS
                for message in messages[len(ledger) : len(ledger) + _MOST_IN_SLICE]:
                    revision = message.revision
                    made = self._maker.rows(revision, message.links)
                    for table, row in made:
                        rows[table].append(row)
                    if revision.number > 1:
                        edited.append(revision.submission_id)
                        for table, row in made:
                            edited_rows[table].append(row)
                    written = revision.submission_id, revision.respondent_id, revision.number, len(made)
                    ledger.append([*written, *self._written_by])
                    if time.perf_counter() > pause_at:
                        break
                for table, own_rows in rows.items():
                    waiting[table].append(as_csv(table.columns, own_rows))
                    size += len(waiting[table][-1])
                await copy.write(waiting.pop(main)[0])
                await asyncio.sleep(0)
        for statement in self._removals(edited_rows, edited):
            await self._connection.execute(*statement)
        for table in filter(waiting.__contains__, self.layout.tables):
            async with copy_into(self._connection, self._names[table], table.columns) as copy:
                await copy.write(b"".join(waiting[table]))
        async with copy_into(self._connection, self._ledger, LEDGER_COLUMNS) as copy:
            await copy.write(as_csv(LEDGER_COLUMNS, ledger))
        return len(ledger)

    def _slice(
        self, seconds: float, messages: Sequence[AnyMessage], revisions: dict[str, int]
    ) -> tuple[int, list[_Statement]]:
        """The statements for as many messages as take about `seconds`, and how many those are."""
        rows: defaultdict[Table, list[Row]] = defaultdict(list)
        ledger: dict[str, Row] = {}
        changed: list[str] = []  # submissions that may have rows to lose
        deadline, count = time.perf_counter() + seconds, 0
        for message in messages:
            revision = message.revision
            submission_id = revision.submission_id
            if count and (message.large or submission_id in ledger or time.perf_counter() > deadline):
                break
            count += 1
            if revision.number < revisions.get(submission_id, 0):
                continue
            made = [] if message.event == "deleted" else self._maker.rows(revision, message.links)
            for table, row in made:
                rows[table].append(row)
            if revision.number > 1 or not made or submission_id in revisions:
                changed.append(submission_id)
            revisions[submission_id] = revision.number
            ledger[submission_id] = [submission_id, revision.respondent_id, revision.number, len(made)]
        return count, list(self._statements(rows, changed, ledger.values()))

    def _statements(
        self, rows: dict[Table, list[Row]], changed: list[str], ledger: Iterable[Row]
    ) -> Iterator[_Statement]:
        """Entries are removed before their parents and added after them, in case users have added foreign keys."""
        yield from self._removals(rows, changed)
        for table in filter(rows.__contains__, self.layout.tables):
            yield self._upserts[table], [as_json(rows[table])]
        yield _upsert(self._ledger, LEDGER_COLUMNS, 1), [as_json([*row, *self._written_by] for row in ledger)]

    def _removals(self, rows: dict[Table, list[Row]], changed: list[str]) -> Iterator[_Statement]:
        for table in reversed(self.layout.tables if changed else ()):
            keys = (row[: len(table.primary_key)] for row in rows.get(table, ()))
            yield _prune(self._names[table], table.primary_key), [",".join(changed), as_json(keys)]

    async def check_rights(self) -> None:
        """Run every statement of a delivery with no rows."""
        no_rows: dict[Table, list[Row]] = {table: [] for table in self.layout.tables}
        for statement in self._statements(no_rows, [""], []):
            await self._connection.execute(*statement)

    async def inventory(self, confirmed: int) -> Inventory:
        """Compare the tables with the ledger, and the ledger with how many submissions they have `confirmed`."""
        rows = " + ".join(f"(SELECT count(*) FROM {name})" for name in self._names.values())
        await self._connection.execute("SET LOCAL enable_seqscan = on")
        [(submissions, expected, actual, inherited)] = await fetch(
            self._connection,
            f"""
            SELECT count(*) FILTER (WHERE destination_id = $1 AND generation = $2),
                coalesce(sum(row_count) FILTER (WHERE destination_id = $1 AND generation = $2), 0),
                {rows}, array_agg(respondent_id) FILTER (WHERE destination_id <> $1)
            FROM {self._ledger} WHERE row_count > 0
            """,
            *self._written_by,
        )
        return Inventory(submissions < confirmed or actual < expected, frozenset(inherited or ()))
