"""A signed-in FTP connection: commands, replies, TLS and passive uploads."""

import asyncio
import re
import socket
import ssl
import struct
from collections.abc import AsyncIterator
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, NamedTuple, Self

from formrelay.net.dialer import HANDSHAKE_SECONDS, Dialer, certificate_name
from formrelay.net.outcomes import MOST_READ, AttemptFailed

_FIRST_LINE = re.compile(rb"[1-5][0-9][0-9][ \r\n-]")
_EXTENDED_PORT = re.compile(r"\((.)\1\1([0-9]{1,5})\1\)")
_PASSIVE_PORT = re.compile(r"(?:[0-9]{1,3}, ?){4}([0-9]{1,3}), ?([0-9]{1,3})")
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_ORDERLY_CLOSE = struct.pack("ii", 0, 0)
_EXPLANATION_SECONDS = 5
_NOT_FTP = "The receiver's answer is not FTP. Check the URL's scheme and port."


class Account(NamedTuple):
    scheme: str
    host: str
    port: int
    username: str
    password: str


class Reply(NamedTuple):
    code: int
    text: str


class Refused(Exception):
    """The server gave another reply than the one that lets the work continue."""

    def __init__(self, reply: Reply, step: str) -> None:
        self.reply = reply
        self.step = step  # completes "The FTP server refused …"


class _Resuming(ssl.SSLContext):
    """Takes up the control connection's TLS session, which many servers demand. asyncio has no argument for that."""

    control: ssl.SSLObject

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        options["session"] = self.control.session
        return self.control.context.wrap_bio(*args, **options)


class FtpConnection:
    def __init__(
        self, dialer: Dialer, account: Account, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.account = account
        self._dialer = dialer
        self._reader = reader
        self._writer = writer
        self._data_tls: _Resuming | None = None
        self._extended = True  # until the server refuses EPSV

    @classmethod
    async def open(cls, dialer: Dialer, account: Account) -> Self:
        connected = await dialer.dial(account.scheme, account.host, account.port)
        connection = cls(dialer, account, *await asyncio.open_connection(sock=connected, limit=MOST_READ))
        try:
            await connection._sign_in()
        except BaseException:
            connection.abort()
            raise
        return connection

    async def ask(self, command: str) -> Reply:
        self._writer.write(command.encode() + b"\r\n")
        return await self._reply()

    async def require(self, command: str, step: str, first_digit: int = 2) -> Reply:
        return _expect(await self.ask(command), step, first_digit)

    async def upload(self, path: str, content: AsyncIterator[bytes]) -> Reply:
        # The address that the server names is ignored: behind a NAT it is wrong, and otherwise it could be anybody's.
        address = ip_address(self._writer.get_extra_info("peername")[0])
        connected = await self._dialer.dial_data(self.account.host, address, await self._passive_port())
        # Until the last byte, a close is a reset. An orderly one would tell the server that half a file is all of it.
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        _, data = await asyncio.open_connection(sock=connected)
        line = data.transport
        tasks: list[asyncio.Task[Any]] = []
        try:
            await self.require(f"STOR {path}", "the upload", 1)
            # A server that breaks off, as when its disk is full, may say why at any time, or never.
            writing = asyncio.create_task(self._write(data, content))
            replying = asyncio.create_task(self._final_reply())
            tasks += writing, replying
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if writing.done() and writing.result():
                return _expect(await replying, "the upload")
            _abort(line)
            await asyncio.wait([replying], timeout=_EXPLANATION_SECONDS)
            if replying.done():
                _expect(replying.result(), "the upload")
            raise AttemptFailed("The FTP server ended the upload before it had the whole file.")
        finally:
            for task in tasks:
                task.cancel()
            _abort(line)
            await asyncio.gather(*tasks, return_exceptions=True)

    def quit(self) -> None:
        """Say goodbye without waiting for the answer."""
        if not self._writer.is_closing():
            with suppress(OSError, RuntimeError):
                self._writer.write(b"QUIT\r\n")
        self.abort()

    def abort(self) -> None:
        self._writer.transport.abort()

    async def _write(self, data: asyncio.StreamWriter, content: AsyncIterator[bytes]) -> bool:
        """False if the server closed the data connection first."""
        line = data.transport  # under TLS, a write to a broken line is dropped without an error
        try:
            if self._data_tls:  # not before STOR: vsftpd starts its handshake only then
                await self._start_tls(data, self._data_tls)
            async for chunk in content:
                if line.is_closing() or data.is_closing():
                    return False
                data.write(chunk)
                await data.drain()
            if line.is_closing() or data.is_closing():
                return False
            data.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _ORDERLY_CLOSE)
        except ssl.SSLCertVerificationError:
            raise
        except OSError:
            return False
        data.close()
        return True

    async def _sign_in(self) -> None:
        _expect(await self._final_reply(), "the connection")
        secure = self.account.scheme == "ftps"
        if secure:
            await self.require("AUTH TLS", "TLS")
            # What came in the clear after that reply would be read as if TLS had protected it.
            with suppress(TimeoutError):
                async with asyncio.timeout(0):  # `read` does not wait if anything has arrived
                    await self._reader.read(1)
                    raise AttemptFailed(_NOT_FTP)
            await self._start_tls(self._writer, self._dialer.tls)
            self._data_tls = _Resuming(ssl.PROTOCOL_TLS_CLIENT)
            self._data_tls.control = self._writer.get_extra_info("ssl_object")
        reply = await self.ask(f"USER {self.account.username}")
        if reply.code == 331:
            reply = await self.ask(f"PASS {self.account.password}")
        _expect(reply, "the sign-in")
        if secure:
            await self.require("PBSZ 0", "TLS for data")
            await self.require("PROT P", "TLS for data")
        await self.ask("OPTS UTF8 ON")  # servers that do not know it take UTF-8 anyway
        await self.require("TYPE I", "binary mode")

    async def _start_tls(self, writer: asyncio.StreamWriter, context: ssl.SSLContext) -> None:
        name = certificate_name(self.account.host)
        await writer.start_tls(context, server_hostname=name, ssl_handshake_timeout=HANDSHAKE_SECONDS)

    async def _passive_port(self) -> int:
        if self._extended:
            reply = await self.ask("EPSV")
            self._extended = reply.code < 500
        if not self._extended:
            reply = await self.ask("PASV")
        _expect(reply, "passive mode")
        port = 0
        if found := _EXTENDED_PORT.search(reply.text):
            port = int(found[2])
        elif found := _PASSIVE_PORT.search(reply.text):
            port = int(found[1]) * 256 + int(found[2])
        if not 0 < port < 65536:
            raise AttemptFailed("The FTP server named no port for the data.")
        return port

    async def _final_reply(self) -> Reply:
        while (reply := await self._reply()).code < 200:
            pass
        return reply

    async def _reply(self) -> Reply:
        line = await self._line()
        if not _FIRST_LINE.match(line):
            raise AttemptFailed(_NOT_FTP)
        code, text = line[:3], bytearray(line)
        more = line[3:4] == b"-"
        while more:
            line = await self._line()
            text += line
            if len(text) > MOST_READ:
                raise AttemptFailed(_NOT_FTP)
            more = not (line.startswith(code) and line[3:4].isspace())
        return Reply(int(code), text.decode(errors="replace").rstrip())

    async def _line(self) -> bytes:
        try:
            return await self._reader.readuntil(b"\n")
        except asyncio.LimitOverrunError:
            raise AttemptFailed(_NOT_FTP) from None


def _abort(transport: asyncio.WriteTransport) -> None:
    # asyncio fails to abort a transport that has finished closing.
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


def _expect(reply: Reply, step: str, first_digit: int = 2) -> Reply:
    if reply.code // 100 != first_digit:
        raise Refused(reply, step)
    return reply
