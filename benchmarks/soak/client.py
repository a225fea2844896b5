"""A client of the API that repeats a request, at any node, until it gets a real answer."""

import asyncio
from collections.abc import Sequence
from random import Random
from time import monotonic
from typing import Any, NamedTuple

import msgspec

from benchmarks.relay.messages import Messages
from benchmarks.soak.errors import CannotContinue

_FIRST_TIMEOUT_SECONDS = 3  # shorter than a long freeze, so that a frozen node wakes to requests that were given up
_PAUSE_SECONDS = 0.2
_PATIENCE_SECONDS = 180


class Reply(NamedTuple):
    status: int
    body: bytearray
    repeats: int  # how many earlier tries may have taken effect


class _Connection(Messages):
    reply: asyncio.Future[bytearray] | None = None

    def message_received(self, message: bytearray) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_result(message)

    def connection_lost(self, error: Exception | None) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionResetError())


class Client:
    """Makes one request at a time. Like a load balancer, it avoids for a while a node that has failed it."""

    def __init__(self, ports: Sequence[int], token: str, random: Random) -> None:
        self._token = token
        self._random = random
        self._avoided_until = dict.fromkeys(ports, 0.0)
        self._connections: dict[int, _Connection] = {}

    async def request(self, method: str, path: str, document: Any = None) -> Reply:
        body = b"" if document is None else msgspec.json.encode(document)
        repeats, timeout, deadline = 0, _FIRST_TIMEOUT_SECONDS, monotonic() + _PATIENCE_SECONDS
        while (now := monotonic()) < deadline:
            usable = [port for port, until in self._avoided_until.items() if until <= now]
            port, avoid = self._random.choice(usable or list(self._avoided_until)), _PAUSE_SECONDS
            head = (
                f"{method} /api{path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {self._token}\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            try:
                async with asyncio.timeout(timeout):
                    message = await self._exchange(port, head.encode() + body)
                if (status := int(message[9:12])) not in (429, 503):
                    return Reply(status, message.partition(b"\r\n\r\n")[2], repeats)
            except TimeoutError:
                avoid, timeout = timeout, timeout * 2
            except ConnectionRefusedError:
                repeats -= 1
            except OSError:
                pass
            repeats += 1
            self._avoided_until[port] = monotonic() + avoid
            if connection := self._connections.pop(port, None):
                connection.transport.abort()
            if len(usable) <= 1:
                await asyncio.sleep(_PAUSE_SECONDS)
        raise CannotContinue(f"{method} {path} got no answer, or only 503, for {_PATIENCE_SECONDS} s.")

    async def _exchange(self, port: int, request: bytes) -> bytearray:
        loop, connection = asyncio.get_running_loop(), self._connections.get(port)
        if connection is None or connection.transport.is_closing():
            connection = self._connections[port] = (await loop.create_connection(_Connection, "127.0.0.1", port))[1]
            if connection.transport.is_closing():
                raise ConnectionResetError
        connection.reply = loop.create_future()
        connection.transport.write(request)
        return await connection.reply

    async def call(self, method: str, path: str, document: Any = None) -> Any:
        """The JSON reply to a request that must succeed."""
        reply = await self.request(method, path, document)
        if reply.status >= 300:
            raise CannotContinue(f"{method} {path} got {reply.status}: {reply.body.decode()}")
        return msgspec.json.decode(reply.body)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.transport.abort()
