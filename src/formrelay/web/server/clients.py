"""Accepts connections, up to what the limit on open files allows, and drops those that have missed a deadline."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from formrelay.net.addresses import network_of
from formrelay.web.server.connection import STALL_FACTOR, Connection

_RESERVED_FILES = 64  # the database, the log, the event loop
_MIN_CONNECTIONS = 8
_PAUSE_SECONDS = 0.05


def _connection_limit(wanted: int) -> int:
    """How many connections the server may hold: `wanted`, or fewer if the process may not open enough files.

    Half of the open files are kept for deliveries. A connection may need two: its socket, and an upload or download.
    """
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(wanted, max(_MIN_CONNECTIONS, (files // 2 - _RESERVED_FILES) // 2))


class Clients:
    """The open connections of all clients.

    The event loop's own server is not used: it accepts without limit, and hides a connection during its TLS handshake.
    """

    def __init__(self, new_connection: Callable[[], Connection], limit: int, timeout: float) -> None:
        self._new_connection = new_connection
        self._wanted = limit
        self._timeout = timeout
        self._tasks: dict[Connection, asyncio.Task[None]] = {}  # each lasts as long as its connection
        self.is_any_connected = asyncio.Event()
        self._by_peer: dict[str, dict[Connection, None]] = {}  # oldest first

    async def accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        limit = _connection_limit(self._wanted)
        listener.setblocking(False)
        while True:
            try:
                client, address = listener.accept()
            except BlockingIOError:
                await _readable(listener)
                continue
            except OSError:  # out of files, or the client has left already
                await asyncio.sleep(_PAUSE_SECONDS)
                continue
            try:
                while len(self._tasks) >= limit:
                    await self._make_room()
            except asyncio.CancelledError:
                client.close()
                raise
            self._add(client, network_of(address[0]), tls)
            await asyncio.sleep(0)  # lets the connection start, and lets other requests continue during a flood

    def _add(self, client: socket.socket, peer: str, tls: ssl.SSLContext | None) -> None:
        connection = self._new_connection()

        def forget(_: object) -> None:
            client.close()
            del self._tasks[connection], self._by_peer[peer][connection]
            if not self._by_peer[peer]:
                del self._by_peer[peer]
            if not self._tasks:
                self.is_any_connected.clear()

        self.is_any_connected.set()
        self._by_peer.setdefault(peer, {})[connection] = None
        self._tasks[connection] = asyncio.create_task(self._run(connection, client, tls))
        self._tasks[connection].add_done_callback(forget)

    async def _run(self, connection: Connection, client: socket.socket, tls: ssl.SSLContext | None) -> None:
        with suppress(OSError):  # a failed handshake is the client's problem, and is not logged
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection,
                client,
                ssl=tls,
                ssl_handshake_timeout=self._timeout if tls else None,
                ssl_shutdown_timeout=self._timeout * STALL_FACTOR if tls else None,
            )
            await connection.closed

    async def _make_room(self) -> None:
        """Drops a connection of the address that has the most: its oldest idle one, or the one nearest its deadline."""
        candidates = max(self._by_peer.values(), key=len)
        # A new connection is idle too. Only the older half counts, so that a new one has time to send its request.
        older = list(candidates)[: (len(candidates) + 1) // 2]
        idle = next((each for each in older if each.is_idle), None)
        chosen = idle or min(candidates, key=lambda each: each.client_deadline)
        if chosen.client_deadline == float("inf"):  # all are waiting for the server, so the new client waits too
            await asyncio.sleep(_PAUSE_SECONDS)
        else:
            self._drop(chosen)
            await asyncio.wait([self._tasks[chosen]])

    def _drop(self, connection: Connection) -> None:
        if connection.transport is not None:
            connection.drop()
        self._tasks[connection].cancel()

    def drop_overdue(self) -> None:
        now = monotonic()
        for connection in [each for each in self._tasks if each.client_deadline < now]:
            self._drop(connection)

    async def close(self, grace_seconds: float) -> None:
        """Closes all connections. Requests in progress get `grace_seconds` to finish."""
        for connection in list(self._tasks):
            if connection.transport is None or (connection.is_idle and not connection.flow.write_paused):
                self._drop(connection)
            else:
                connection.shutdown()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=grace_seconds)
        for connection in list(self._tasks):
            self._drop(connection)
        if self._tasks:
            await asyncio.wait(self._tasks.values())


async def _readable(listener: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(listener.fileno())
