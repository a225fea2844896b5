"""Where deliveries go: a receiver that answers at once, a slow one, one that hangs, and a port that refuses."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import perf_counter

from benchmarks.relay.messages import Messages
from benchmarks.relay.survey import SERIAL_DIGITS, SERIAL_MARK

_OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class Receiver:
    def __init__(self) -> None:
        self.url = ""
        self.hung: list[asyncio.Transport] = []  # one for each request that was left unanswered
        self.awaited: dict[int, Callable[[int, bytes], None]] = {}  # by serial number; given that and the path


class _Hanging(Messages):
    def __init__(self, receiver: Receiver) -> None:
        super().__init__()
        self._receiver = receiver

    def message_received(self, message: bytearray) -> None:
        self._receiver.hung.append(self.transport)


class _Answering(_Hanging):
    def message_received(self, message: bytearray) -> None:
        start = message.index(SERIAL_MARK) + len(SERIAL_MARK)
        serial = int(message[start : start + SERIAL_DIGITS])
        if arrived := self._receiver.awaited.pop(serial, None):
            arrived(serial, bytes(message[len(b"POST ") : message.index(b" HTTP/")]))
        self.transport.write(_OK)


@asynccontextmanager
async def receiving(*, hang: bool = False) -> AsyncIterator[Receiver]:
    receiver, protocol = Receiver(), _Hanging if hang else _Answering
    server = await asyncio.get_running_loop().create_server(lambda: protocol(receiver), "127.0.0.1", 0, backlog=4096)
    receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield receiver
    finally:
        server.close()
        for transport in receiver.hung:
            transport.abort()


class SlowReceiver:
    def __init__(self, seconds: float) -> None:
        self.url = ""
        self.replied_at: list[float] = []
        self.most_at_once = 0
        self._seconds = seconds
        self._waiting = 0

    def take(self, transport: asyncio.Transport) -> None:
        self._waiting += 1
        self.most_at_once = max(self.most_at_once, self._waiting)
        asyncio.get_running_loop().call_later(self._seconds, self._reply, transport)

    def _reply(self, transport: asyncio.Transport) -> None:
        self._waiting -= 1
        self.replied_at.append(perf_counter())
        transport.write(_OK)


class _Slow(Messages):
    def __init__(self, receiver: SlowReceiver) -> None:
        super().__init__()
        self._receiver = receiver

    def message_received(self, message: bytearray) -> None:
        self._receiver.take(self.transport)


@asynccontextmanager
async def answering_slowly(seconds: float) -> AsyncIterator[SlowReceiver]:
    receiver = SlowReceiver(seconds)
    server = await asyncio.get_running_loop().create_server(lambda: _Slow(receiver), "127.0.0.1", 0)
    receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield receiver
    finally:
        server.close()


@contextmanager
def refusing() -> Iterator[str]:
    """The URL of a port that is bound, so that no other program can have it, but does not listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
