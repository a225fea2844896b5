"""Accepts connections, never more than the open files allow, and drops those whose clients are overdue."""

import asyncio
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from formrelay.net.addresses import network_of
from formrelay.web.server.connection import STALL_FACTOR, Connection

_OWN_FILES = 64  # the database, the log, the event loop
_FEWEST_CONNECTIONS = 8
_PAUSE_SECONDS = 0.05


def room_for_connections(wanted: int) -> int:
    """Half of the open files are for deliveries. A connection may need a second one, for an upload or a download."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(wanted, max(_FEWEST_CONNECTIONS, (files // 2 - _OWN_FILES) // 2))


class Clients:
    """The event loop's own server would accept without bound, and hide connections until their TLS handshake ends."""

    def __init__(self, new_connection: Callable[[], Connection], most: int, timeout: float) -> None:
        self._new_connection = new_connection
        self._wanted = most
        self._timeout = timeout
        self._tasks: dict[Connection, asyncio.Task[None]] = {}  # each lasts as long as its connection
        self._by_peer: dict[str, dict[Connection, None]] = {}  # oldest first

    async def accept(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        most = room_for_connections(self._wanted)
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
                while len(self._tasks) >= most:
                    await self._make_room()
            except asyncio.CancelledError:
                client.close()
                raise
            self._admit(client, network_of(address[0]), tls)
            await asyncio.sleep(0)  # lets it start, and lets requests go on during a flood

    def _admit(self, client: socket.socket, peer: str, tls: ssl.SSLContext | None) -> None:
        connection = self._new_connection()

        def forget(_: object) -> None:
            client.close()
            del self._tasks[connection], self._by_peer[peer][connection]
            if not self._by_peer[peer]:
                del self._by_peer[peer]

        self._by_peer.setdefault(peer, {})[connection] = None
        self._tasks[connection] = asyncio.create_task(self._hold(connection, client, tls))
        self._tasks[connection].add_done_callback(forget)

    async def _hold(self, connection: Connection, client: socket.socket, tls: ssl.SSLContext | None) -> None:
        with suppress(OSError):  # a handshake that failed is the client's affair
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
        """Whoever holds the most gives one up: the oldest that is idle, else the one that is nearest its deadline."""
        crowd = max(self._by_peer.values(), key=len)
        # One that has only just come is idle too, and should have its chance to speak.
        settled = list(crowd)[: (len(crowd) + 1) // 2]
        chosen = next((each for each in settled if each.is_idle), None) or min(crowd, key=lambda each: each.due)
        if chosen.due == float("inf"):  # all of them wait for the server, and so can the newcomer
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
        for connection in [each for each in self._tasks if each.due < now]:
            self._drop(connection)

    async def close(self, grace_seconds: float) -> None:
        """Requests that are under way may finish."""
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
