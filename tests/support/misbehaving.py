"""A receiver on a bare socket, and the ways in which it can behave.

A behaviour is `async (reader, writer)`, and runs once a request has been read. If it leaves the connection open, the
receiver waits on it for the next request.
"""

import asyncio
import re
import socket
import struct
import zlib
from contextlib import suppress
from functools import cache

ENDLESS_HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
UNFINISHED = b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\nthe start"


class RawReceiver:
    """Request n meets behaviour n, and the last behaviour serves all the rest. Use it with `async with`."""

    def __init__(self, *behaviours, host="127.0.0.1", port=0, tls=None):
        self.host, self.port = host, port
        self.requests = []  # as they came, head and body
        self.connections = 0
        self._behaviours = behaviours or (answer(),)
        self._tls = tls
        self._open = {}
        self._changed = asyncio.Event()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, self.host, self.port, ssl=self._tls, backlog=4096)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self._tls else 'http'}://{self.host}:{self.port}/hook"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._open:
            task.cancel()
        await self.until(lambda: not self._open)
        await asyncio.sleep(0)

    @property
    def writers(self):
        """Of the connections that are open."""
        return list(self._open.values())

    async def until(self, condition):
        """Wait for a condition on the requests or the open connections."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _serve(self, reader, writer):
        self.connections += 1
        self._open[asyncio.current_task()] = writer
        with suppress(OSError, EOFError, asyncio.CancelledError):
            while not writer.is_closing():
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)\ncontent-length: (\d+)", head)
                self.requests.append(head + await reader.readexactly(int(length[1]) if length else 0))
                self._changed.set()
                await self._behaviours[min(len(self.requests), len(self._behaviours)) - 1](reader, writer)
        if not writer.is_closing():
            writer.transport.abort()
        del self._open[asyncio.current_task()]
        self._changed.set()


def say(data, then=None):
    async def behave(reader, writer):
        writer.write(data)
        await writer.drain()
        if then:
            await then(reader, writer)

    return behave


def answer(status=200, body=b"ok", headers=(), then=None):
    lines = [f"HTTP/1.1 {status} Reason", f"Content-Length: {len(body)}", *headers, "", ""]
    return say("\r\n".join(lines).encode() + body, then)


async def hang(reader, writer):
    await reader.read()
    writer.close()


async def drop(reader, writer):
    writer.close()


async def reset(reader, writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


def repeat(data, pause=0):
    async def behave(reader, writer):
        while not writer.is_closing():
            writer.write(data)
            await writer.drain()
            await asyncio.sleep(pause)

    return behave


@cache
def _gzipped_gigabyte():
    packer = zlib.compressobj(wbits=31)
    first, further = (packer.compress(b"a" * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + further * 1023


async def compressed_huge(reader, writer):
    await answer(body=_gzipped_gigabyte(), headers=["Content-Encoding: gzip"])(reader, writer)


drip_head = say(b"HTTP/1.1 200 OK\r\nX-Slow: ", then=repeat(b"a", pause=0.02))
drip_body = say(UNFINISHED, then=repeat(b".", pause=0.02))
endless = say(ENDLESS_HEAD, then=repeat(b"a" * 8192))
nonsense = say(b"\x00\xff this is no HTTP\r\n\r\n", then=drop)
