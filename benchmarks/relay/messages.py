"""A minimal HTTP/1.1 parser. The load must be cheap, since it shares the processors with what it measures."""

import asyncio
import re
from abc import ABC, abstractmethod
from typing import cast

_LENGTH = re.compile(rb"\r\n[Cc]ontent-[Ll]ength: *([0-9]+)")


class Messages(asyncio.Protocol, ABC):
    """Cuts a connection into requests or replies. Each has a Content-Length, and the next waits for its answer."""

    def __init__(self) -> None:
        self._received = bytearray()
        self._length = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._length and (head := self._received.find(b"\r\n\r\n")) >= 0:
            body = _LENGTH.search(self._received, 0, head)
            self._length = head + 4 + (int(body[1]) if body else 0)
        if 0 < self._length <= len(self._received):
            message, self._received, self._length = self._received, bytearray(), 0
            self.message_received(message)

    @abstractmethod
    def message_received(self, message: bytearray) -> None: ...
