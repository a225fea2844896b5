"""aiohttp's connections, opened by the dialer and watched for what comes back on them."""

import asyncio
import re
from contextvars import ContextVar
from typing import Any

from aiohttp import BaseConnector, ClientRequest
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from formrelay.net.dialer import HANDSHAKE_SECONDS, Dialer, certificate_name
from formrelay.net.outcomes import MOST_READ

_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([1-5][0-9][0-9])[ \r\n]")
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class Exchange:
    """One request on one connection."""

    __slots__ = ("received", "reused")

    def __init__(self) -> None:
        self.received = bytearray()  # the reply as it came, up to MOST_READ
        self.reused = False  # the connection had carried a request before

    def status(self) -> int | None:
        """The status of a reply that aiohttp gave up on. It stands if the head is whole, or too long to be read."""
        start = 0
        while line := _STATUS_LINE.match(self.received, start):
            end = _END_OF_HEAD.search(self.received, start)
            if (status := int(line[1])) >= 200:
                return status if end or len(self.received) >= MOST_READ else None
            if not end:
                break
            start = end.end()
        return None


# aiohttp has no way to hand a value from a request to its connector.
current_exchange: ContextVar[Exchange] = ContextVar("current_exchange")


class _Handler(ResponseHandler):
    exchange: Exchange | None = None

    def data_received(self, data: bytes) -> None:
        if self.exchange is None:  # the receiver spoke first
            self.close()
            return
        received = self.exchange.received
        data = data[: MOST_READ - len(received)]
        received += data
        super().data_received(data)
        if len(received) >= MOST_READ:
            self.close()

    def close(self) -> None:
        # An orderly close would keep the socket for as long as the receiver leaves a request unread.
        self.abort()


class DialingConnector(BaseConnector):
    handler: type[ResponseHandler] = ResponseHandler

    def __init__(self, dialer: Dialer, **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._dialer = dialer

    async def _create_connection(self, req: ClientRequest, *_: Any, **__: Any) -> ResponseHandler:
        host, port = req.url.raw_host, req.url.port
        assert host is not None and port is not None
        tls: dict[str, Any] = {}
        if req.is_ssl():
            tls = {
                "ssl": self._dialer.tls,
                "server_hostname": certificate_name(host),
                "ssl_handshake_timeout": HANDSHAKE_SECONDS,
            }
        loop = asyncio.get_running_loop()
        connected = await self._dialer.dial(req.url.scheme, host, port)
        return (await loop.create_connection(lambda: self.handler(loop), sock=connected, **tls))[1]


class GuardedConnector(DialingConnector):
    """It reads only the start of each reply, and keeps that in the current `Exchange`."""

    handler = _Handler

    async def connect(self, req: ClientRequest, *args: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(req, *args, **options)
            handler = connection.protocol
            assert isinstance(handler, _Handler)
            reused = handler.exchange is not None
            if not (reused and handler.should_close):
                break
            # Something came while it was idle, and would be taken for the answer to this request.
            connection.close()
        handler.exchange = current_exchange.get()
        handler.exchange.reused = reused
        return connection
