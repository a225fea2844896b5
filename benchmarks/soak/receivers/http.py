"""An HTTP receiver, which can be down in three manners."""

import asyncio
import re
import zlib
from collections import defaultdict
from time import monotonic

from benchmarks.relay.messages import Messages
from benchmarks.soak.record import Arrival, Record
from benchmarks.soak.servers import Listener
from benchmarks.soak.survey import read_payload

MANNERS = REFUSING, BUSY, SILENT = "refuses connections", "answers 503", "takes requests and does not answer"

_OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"
_FORM_AND_ID = re.compile(rb"POST /(\d+) .*?\r\nwebhook-id: *(\S+)", re.IGNORECASE | re.DOTALL)


class HttpReceiver(Listener):
    def __init__(self, name: str, record: Record) -> None:
        super().__init__(name)
        self.transports: set[asyncio.Transport] = set()
        self._record = record
        self._manner = ""
        self._server: asyncio.Server | None = None
        self._ids: set[bytes] = set()
        self._highest: defaultdict[int, int] = defaultdict(int)  # RespondentID, by form
        self._arrived: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def url(self, form: int) -> str:
        return f"http://127.0.0.1:{self.port}/{form}"

    @property
    def taken(self) -> int:
        return len(self._ids)

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _Connection(self), "127.0.0.1", self.port, backlog=4096)

    async def be_down(self, manner: str, seconds: float) -> None:
        assert self._server
        self._manner = manner
        if manner == REFUSING:
            self._server.close()
            self._drop_connections()
        await asyncio.sleep(seconds)
        self._manner = ""
        if manner == REFUSING:
            await self.start()
        elif manner == SILENT:
            self._drop_connections()

    async def until_reached(self, form: int, respondent_id: int) -> None:
        while self._highest[form] < respondent_id:
            self._arrived[form].clear()
            await self._arrived[form].wait()

    def answer(self, message: bytearray) -> bytes:
        if self._manner in (BUSY, REFUSING):
            return _UNAVAILABLE
        head, _, body = bytes(message).partition(b"\r\n\r\n")
        named = _FORM_AND_ID.match(head)
        assert named, head
        form, webhook_id, payload = int(named[1]), named[2], read_payload(body)
        respondent = payload.respondent
        self._record.arrivals[self.name, form].append(
            Arrival(
                monotonic(),
                respondent.id,
                respondent.revision,
                payload.event,
                payload.digest(),
                webhook_id,
                zlib.crc32(body),
            )
        )
        self._ids.add(webhook_id)
        self._highest[form] = max(self._highest[form], respondent.id)
        self._arrived[form].set()
        return b"" if self._manner == SILENT else _OK

    def _drop_connections(self) -> None:
        for transport in list(self.transports):
            transport.abort()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._drop_connections()
        super().close()


class _Connection(Messages):
    def __init__(self, receiver: HttpReceiver) -> None:
        super().__init__()
        self._receiver = receiver

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._receiver.transports.add(self.transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._receiver.transports.discard(self.transport)

    def message_received(self, message: bytearray) -> None:
        self.transport.write(self._receiver.answer(message))
