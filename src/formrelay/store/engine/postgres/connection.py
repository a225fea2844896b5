"""A connection that takes any text, never waits for ever, and says in plain words why it failed."""

import os
import secrets
import socket
import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.pq.abc import PGresult

from formrelay.base.errors import SetupError

_T = TypeVar("_T")

_MOST_PREPARED = 512
_SLOW_SECONDS = 0.01
_SHORTEST_PLAN_SECONDS = 2
_SILENCE_SECONDS = 5
_PAUSE_AFTER_TIMEOUT_SECONDS = 1
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 30_000}
_SESSION = """
    SET lock_timeout = '15s';
    SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = '5min';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# A queue's tables grow and empty faster than their statistics follow, and a plan that was made for an empty table is
# kept. These leave the planner what SQLite does with the same queries, and then one plan serves for all values.
_BY_INDEX = """;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET plan_cache_mode = force_generic_plan
"""
_IS_AT_WORK = """
    SELECT 1 FROM pg_stat_activity
    WHERE pid = %s AND application_name = %s AND (state = 'active' OR state_change > now() - interval '2 seconds')
"""
_OUTAGES = {  # by SQLSTATE, or its class
    "53100": "the database's disk is full",
    "53300": "the database takes no more connections",
    "55P03": "another program has locked the database",
    "25006": "the database cannot be written",
    "25P03": "the database gave up waiting for this node",
    "40": "another program's change got in the way",
    "53": "the database is short of resources",
    "58": "the database's disk is failing",
    "08": "the database cannot be reached",
    "57": "the database cannot be reached",
}


def outage(error: Exception) -> str | None:
    if not isinstance(error, psycopg.Error):
        return None
    if error.sqlstate:
        return _OUTAGES.get(error.sqlstate) or _OUTAGES.get(error.sqlstate[:2])
    return _OUTAGES["08"] if isinstance(error, psycopg.OperationalError) else None


class _EscapingDumper(Dumper):
    """PostgreSQL's text cannot hold NUL. It is stored as SOH and "0", and SOH itself as SOH and "1"."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\x01", b"\x011").replace(b"\x00", b"\x010")


class _UnescapingLoader(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\x010", "\x00").replace("\x011", "\x01")


class Connection(psycopg.Connection[tuple[Any, ...]]):
    server: "Server | None" = None  # whom to ask about a long silence; with none, such a silence is a failure
    server_pid = 0  # as the server itself tells it: the one in the handshake is made up by a pooler such as PgBouncer
    keeps_plans = False  # see `_BY_INDEX`

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._cursors: dict[str, psycopg.Cursor[Any]] = {}
        self._last_result: PGresult | None = None
        self._may_have_bad_plan, self._planned_at = False, 0.0

    def execute(self, query: Any, params: Any = None, **options: Any) -> psycopg.Cursor[Any]:
        """Run a statement. Fetch its rows before the next call.

        A statement with named parameters keeps its cursor, which has worked out how to convert its values.
        """
        if self._last_result:  # or each cursor would hold on to its last rows
            self._last_result.clear()
            self._last_result = None
        if self._may_have_bad_plan and self.info.transaction_status == TransactionStatus.IDLE:
            self._may_have_bad_plan, self._planned_at = False, time.monotonic()
            super().execute("DISCARD PLANS", prepare=False)
        if not isinstance(params, dict):
            return super().execute(query, params, **options)
        if (cursor := self._cursors.get(query)) is None:
            if len(self._cursors) >= _MOST_PREPARED:
                self._cursors.clear()
            cursor = self._cursors[query] = self.cursor()
        started = time.monotonic()
        self._last_result = cursor.execute(query, params, **options).pgresult
        # A plan that was made when a table was known to be tiny would be kept until that table is analysed again.
        if self.keeps_plans and time.monotonic() - started > _SLOW_SECONDS:
            self._may_have_bad_plan |= started - self._planned_at > _SHORTEST_PLAN_SECONDS
        return cursor

    def close(self) -> None:
        self._cursors.clear()  # they refer to this connection, so only a full garbage collection would free them
        super().close()

    def wait(self, gen: PQGen[_T], *args: Any, **options: Any) -> _T:
        return super().wait(self._watched(gen), *args, **options)

    def _watched(self, exchange: PQGen[_T]) -> PQGen[_T]:
        """Watch for a hung server or proxy, whose socket stays open. A time limit would end long statements too."""
        try:
            wanted, heard_at = next(exchange), time.monotonic()
            while True:
                ready = yield wanted
                if not ready and time.monotonic() - heard_at > _SILENCE_SECONDS:
                    if not (self.server and self.server.is_at_work(self.server_pid)):
                        self.pgconn.finish()
                        raise psycopg.OperationalError("the server does not answer")
                    heard_at = time.monotonic()
                elif ready:
                    heard_at = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: _T = end.value
            return result


class Server:
    def __init__(self, url: str) -> None:
        # Names this process in `nodes` and pg_stat_activity, which keeps 63 characters of ASCII.
        host = socket.gethostname().encode("ascii", "ignore").decode()[:30]
        self.process_name = f"formrelay {host}:{os.getpid()} {secrets.token_hex(4)}"
        try:
            given = conninfo_to_dict(url)
            # An unescaped @ or / in a password spills it into the host or the port, which messages show.
            if "@" in f"{given.get('host')}{given.get('dbname')}" or str(given.get("port", "")).strip("0123456789,"):
                raise psycopg.ProgrammingError
        except psycopg.ProgrammingError:
            raise SetupError(
                "--database must look like postgresql://user:password@host:5432/name. "
                "In the password, write % as %25, @ as %40 and / as %2F."
            ) from None
        fixed = {"application_name": self.process_name, "client_encoding": "UTF8"}
        # PGSERVICE is read only once, because a database destination hides it while it signs in.
        service = os.environ.get("PGSERVICE")
        self._parameters: dict[str, Any] = {**_DEFAULTS, "service": service, **given, **fixed}
        self._silent_until = 0.0

    def connect_plainly(self) -> Connection:
        # Else each request in a long line would wait out a timeout of its own.
        if time.monotonic() < self._silent_until:
            raise psycopg.OperationalError("the server does not answer")
        try:
            return Connection.connect(autocommit=True, **self._parameters)
        except psycopg.errors.ConnectionTimeout:
            self._silent_until = time.monotonic() + _PAUSE_AFTER_TIMEOUT_SECONDS
            raise

    def connect(self, *, by_index: bool = False) -> Connection:
        connection = self.connect_plainly()
        try:
            connection.execute(_SESSION + _BY_INDEX if by_index else _SESSION)
            [(connection.server_pid,)] = connection.execute("SELECT pg_backend_pid()").fetchall()
        except psycopg.Error:
            connection.close()
            raise
        connection.server, connection.keeps_plans = self, by_index
        connection.prepared_max = _MOST_PREPARED
        connection.adapters.register_dumper(str, _EscapingDumper)
        connection.adapters.register_loader("text", _UnescapingLoader)
        return connection

    def is_at_work(self, pid: int) -> bool:
        try:
            with self.connect_plainly() as connection:
                return connection.execute(_IS_AT_WORK, (pid, self.process_name)).fetchone() is not None
        except psycopg.Error:
            return False
