"""One client's connection: uvicorn's HTTP protocol, with a deadline on everything that the client has to do."""

import asyncio
import math
from time import monotonic
from typing import Any, cast

import httptools
import msgspec
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.server import ServerState

from formrelay.web.problems import Problem

MAX_HEAD_BYTES = 64 * 1024
STALL_FACTOR = 4  # a phone may lose its signal for minutes in the middle of an upload
MIN_BYTES_PER_SECOND = 250  # a tenth of what GPRS carries

_REPLY_SLICE = 32 * 1024
_MAX_PIPELINED = 32
_MAX_DISCARDED_BYTES = 1 << 30
_NEVER = math.inf
_HEAD_TOO_LARGE = msgspec.json.encode(
    Problem("about:blank", "Request Header Fields Too Large", 431, "The URL and headers are over the limit of 64 KiB.")
)


class _HeadWithBody:
    """Stands in for a reply's transport, so that its head and its body go out in one packet and not in two."""

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._head = cycle, cycle.transport, b""
        cycle.transport = cast(asyncio.Transport, self)

    def write(self, data: bytes) -> None:
        if self._head:
            self._cycle.transport = self._transport
            self._transport.write(self._head + data)
        else:
            self._head = data

    def close(self) -> None:
        self.write(b"")
        self._transport.close()

    def is_closing(self) -> bool:
        return self._transport.is_closing()


class Connection(HttpToolsProtocol):
    """A subclass of uvicorn's private protocol class, which is why pyproject.toml bounds uvicorn's version."""

    def __init__(self, config: Config, state: ServerState, timeout: float) -> None:
        super().__init__(config, state, {})
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self._application: Any = self.app
        self.app = self._serve
        self._timeout = timeout
        self._stall_timeout = timeout * STALL_FACTOR
        # Deadlines on the monotonic clock. Each is `_NEVER` while the server is not waiting for the client to do that.
        self._head_deadline = monotonic() + timeout  # for the first request, this includes the TLS handshake
        self._body_deadline = _NEVER
        self._reply_deadline = _NEVER
        self._head_bytes = 0  # received since the last byte of a body; chunk headers and trailers count too
        self._still_sending: object = None  # the scope of the request whose body has not fully arrived
        self._unanswered: list[RequestResponseCycle] = []

    @property
    def client_deadline(self) -> float:
        """When the client will have kept the server waiting too long. Infinite while the client is the one waiting."""
        return min(self._head_deadline, self._body_deadline, self._reply_deadline)

    @property
    def is_idle(self) -> bool:
        return self._head_deadline != _NEVER

    def drop(self) -> None:
        self._abandon_requests()
        self.transport.abort()

    def _abandon_requests(self) -> None:
        for cycle in self._unanswered:
            cycle.disconnected = True
            cycle.message_event.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._abandon_requests()  # uvicorn tells only the last of those that were pipelined
        self._unset_keepalive_if_required()
        super().connection_lost(exc)
        # These refer back to this connection, so only a full garbage collection would free it and its last request.
        self.app = self.cycle = cast(Any, None)
        self._unanswered.clear()
        self.pipeline.clear()
        if not self.closed.done():
            self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            data = self._parse(piece) + data
            if self._head_bytes >= MAX_HEAD_BYTES and not self.transport.is_closing():
                self._refuse_head()

    def _parse(self, data: bytes) -> bytes:
        """Feeds `data` to the parser, and returns the bytes that must be fed to it again.

        Java and curl offer to upgrade to HTTP/2. The parser treats all that follows the offer as the new protocol,
        so the request would lose its body. The request is therefore parsed again, without the offer.
        """
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method != b"CONNECT":  # which is an upgrade whatever its headers say
                lines = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
                return b"%s %s HTTP/%s\r\n%s\r\n%s" % (
                    method,
                    self.url,
                    version,
                    b"".join(lines),
                    data[offer.args[0] :],
                )
            self.send_400_response("This server is not a proxy.")
        except httptools.HttpParserError:
            self.send_400_response("This is not a valid HTTP request. Check the URL's scheme, and percent-encode it.")
        return b""

    def _refuse_head(self) -> None:
        self._abandon_requests()
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/problem+json\r\n"
            b"connection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(_HEAD_TOO_LARGE), _HEAD_TOO_LARGE)
        )
        self.transport.close()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._unanswered = [cycle for cycle in self._unanswered if not cycle.response_complete]
        if len(self._unanswered) >= _MAX_PIPELINED:
            self.drop()
            return
        self._head_bytes, self._head_deadline, self._still_sending = 0, _NEVER, self.scope
        super().on_headers_complete()
        self._unanswered.append(self.cycle)

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes, self._still_sending = 0, None
        if not self.parser.should_upgrade():
            super().on_message_complete()

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        time_left = self._stall_timeout

        async def receive_in_time() -> Any:
            """Receives more of the body. Waiting uses up time and bytes add to it, so a very slow upload ends too."""
            nonlocal time_left
            if self._still_sending is not scope:
                return await receive()
            self._body_deadline = deadline = monotonic() + time_left
            try:
                message = await receive()
            finally:
                self._body_deadline = _NEVER
            earned = len(message.get("body", b"")) / MIN_BYTES_PER_SECOND
            time_left = min(self._stall_timeout, deadline - monotonic() + earned)
            return message

        async def send_in_time(message: Any) -> None:
            self._reply_deadline = monotonic() + self._stall_timeout
            await send(message)
            self._reply_deadline = _NEVER

        async def reply(message: Any) -> None:
            early = self._still_sending is scope
            if message["type"] == "http.response.start":
                if early:
                    message["headers"] = [*message["headers"], (b"connection", b"close")]
                elif scope["method"] == "POST":
                    _HeadWithBody(send.__self__)
                await send_in_time(message)
            elif not early and len(message["body"]) <= _REPLY_SLICE:
                await send_in_time(message)
            else:
                await send_in_slices(message)

        async def send_in_slices(message: Any) -> None:
            """Sends a large body in slices, each with its own deadline, so that a slow reader is not dropped."""
            for start in range(0, len(message["body"]), _REPLY_SLICE):
                await send_in_time(message | {"body": message["body"][start : start + _REPLY_SLICE], "more_body": True})
            if not message.get("more_body"):
                await discard_rest()
                await send_in_time(message | {"body": b""})

        async def discard_rest() -> None:
            """Discards the rest of the request. Closing with unread bytes would make the client lose the reply."""
            discarded = 0
            while self._still_sending is scope and discarded < _MAX_DISCARDED_BYTES:
                message = await receive_in_time()
                if message["type"] == "http.disconnect":
                    return
                discarded += len(message["body"])

        try:
            await self._application(scope, receive_in_time, reply)
        finally:
            self._reply_deadline = _NEVER
            if not self.closed.done() and self.cycle.scope is scope:
                draining = self.flow.write_paused or self.transport.get_write_buffer_size()
                self._head_deadline = monotonic() + (self._stall_timeout if draining else self._timeout)
