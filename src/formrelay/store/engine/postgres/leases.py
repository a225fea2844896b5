"""Which node runs which queue.

A node has one lease, which is its row in `nodes`, and renews it every second. A queue names the lease under which it
is being run. Any node removes the rows that have gone unrenewed too long by the database's clock, and that frees all
their queues at once. A lease that was removed never comes back: its node starts another.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
from sqlalchemy import bindparam, exists, or_, select, update

from formrelay.base.errors import SetupError
from formrelay.store.engine.backend import LEASE_SECONDS
from formrelay.store.engine.lists import among, as_list
from formrelay.store.engine.postgres.connection import Connection, Server, outage
from formrelay.store.engine.transaction import Statement, Transaction
from formrelay.store.schema import nodes, queues

log = logging.getLogger(__name__)

_TRUSTED_SECONDS = LEASE_SECONDS - 2  # after a renewal, for how long an attempt may be started
_RENEWAL_SECONDS = 1
_SETTLING_SECONDS = 3  # after an outage, the time that others get to renew before this node judges them
_NOTIFY_PAUSE_SECONDS = 0.05

_NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
_JOIN = f"INSERT INTO nodes (lease, process, renewed_at) VALUES (%s, %s, {_NOW})"
_RENEW = f"UPDATE nodes SET renewed_at = {_NOW} WHERE lease = %s"
_EXPIRE = f"DELETE FROM nodes WHERE renewed_at < {_NOW} - %s RETURNING process"
_END_TRANSACTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = %s AND usename = session_user AND xact_start IS NOT NULL
"""
_LEAVE = "DELETE FROM nodes WHERE process = %s"
_NOTIFY = "SELECT pg_notify('formrelay', %s)"

_LEASE = bindparam("lease", type_=nodes.c.lease.type)
_THESE = among(queues.c.id, "ids")
_IS_LIVE = exists().where(nodes.c.lease == _LEASE)
_IS_FREE = or_(queues.c.leased_to == _LEASE, ~exists().where(nodes.c.lease == queues.c.leased_to))
_ACQUIRE = Statement(update(queues).values(leased_to=_LEASE).where(_THESE, _IS_LIVE, _IS_FREE).returning(queues.c.id))
_HELD = Statement(select(queues.c.id).where(_THESE, _IS_LIVE, queues.c.leased_to == _LEASE))
_RELEASE = Statement(update(queues).values(leased_to=None).where(_THESE))


class NodeLeases:
    def __init__(self, server: Server) -> None:
        self.current = ""
        self.on_notify: Callable[[], None] = lambda: None
        self._server = server
        self._thread = ThreadPoolExecutor(1, "formrelay-lease")
        self._connection: Connection | None = None
        self._in_touch_since = 0.0
        self._renewed_at = 0.0, 0.0  # by two clocks: one stands still while the machine sleeps, the other can be set
        self._was_notified = False
        self._keeping: asyncio.Task[None] | None = None

    async def join(self) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._renew)
        except psycopg.Error as error:
            raise SetupError(f"Cannot join the other nodes: {outage(error) or error}.") from None
        self._keeping = asyncio.create_task(self._keep())

    async def leave(self) -> None:
        if self._keeping:
            self._keeping.cancel()
            await asyncio.wait([self._keeping])
        await asyncio.get_running_loop().run_in_executor(self._thread, self._give_up)
        self._thread.shutdown()

    def acquire(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        return tx.values(_ACQUIRE, ids=as_list(queue_ids), lease=lease)

    def held(self, tx: Transaction, queue_ids: list[int], lease: str) -> Collection[int]:
        return tx.values(_HELD, ids=as_list(queue_ids), lease=lease)

    def release(self, tx: Transaction, queue_ids: list[int], *, notify: bool) -> None:
        tx.run(_RELEASE, ids=as_list(queue_ids))
        if notify:
            tx.connection.execute(_NOTIFY, (self._server.process_name,))

    def may_send(self, lease: str) -> bool:
        steady, wall = self._renewed_at  # read first: `_renew` sets it last
        return lease == self.current and max(time.monotonic() - steady, time.time() - wall) < _TRUSTED_SECONDS

    async def _keep(self) -> None:
        """Renew this node's lease. This runs on the event loop, so that a node whose loop is stuck loses its queues."""
        while True:
            was_connected = self._connection is not None
            await self._pause()
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._renew)
            except psycopg.Error as error:
                if was_connected:
                    log.warning("This node's lease cannot be renewed now: %s.", outage(error) or type(error).__name__)
            if self._was_notified:
                self._was_notified = False
                self.on_notify()

    async def _pause(self) -> None:
        """Wait until the next renewal is due, or the server sends something."""
        if self._connection is None:
            await asyncio.sleep(_RENEWAL_SECONDS)
            return
        await asyncio.sleep(_NOTIFY_PAUSE_SECONDS)
        loop, socket, spoken = asyncio.get_running_loop(), self._connection.fileno(), asyncio.Event()
        loop.add_reader(socket, spoken.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RENEWAL_SECONDS):
                    await spoken.wait()
        finally:
            loop.remove_reader(socket)

    def _renew(self) -> None:
        try:
            connection = self._connection or self._listen()
            asked_at = time.monotonic(), time.time()
            if not connection.execute(_RENEW, (self.current,)).rowcount:
                self._start_lease(connection)
            now = time.monotonic()
            if now - self._renewed_at[0] > _TRUSTED_SECONDS:
                self._in_touch_since = now  # it may be the database that stood still, with every node waiting
            self._renewed_at = asked_at
            if now - self._in_touch_since > _SETTLING_SECONDS:
                self._expire_others(connection)
        except psycopg.Error:
            self._disconnect()
            raise

    def _listen(self) -> Connection:
        self._connection = self._server.connect()
        self._connection.add_notify_handler(self._notified)
        self._connection.execute("LISTEN formrelay")
        self._in_touch_since = time.monotonic()
        return self._connection

    def _notified(self, notification: psycopg.Notify) -> None:
        self._was_notified |= notification.payload != self._server.process_name

    def _start_lease(self, connection: Connection) -> None:
        if self.current:
            log.warning("This node was out of touch for too long. Others have taken its queues, and it starts again.")
        lease = secrets.token_hex(8)
        connection.execute(_JOIN, (lease, self._server.process_name))
        self.current = lease

    def _expire_others(self, connection: Connection) -> None:
        for (process,) in connection.execute(_EXPIRE, (LEASE_SECONDS * 1000,)).fetchall():
            log.warning("No word from %s for %d seconds, so its queues are taken over.", process, LEASE_SECONDS)
            # One that froze half way through sending a statement is not idle, so no timeout frees its locks.
            connection.execute(_END_TRANSACTIONS, (process,))
            connection.execute(_NOTIFY, ("",))

    def _give_up(self) -> None:
        if self._connection:
            with suppress(psycopg.Error):  # then the lease runs out
                self._connection.execute(_LEAVE, (self._server.process_name,))
                self._connection.execute(_NOTIFY, (self._server.process_name,))
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
