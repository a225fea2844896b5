"""A client that writes HTTP by hand, so that it can stop or dawdle anywhere."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, suppress

SUBMISSIONS = "/api/forms/visits/submissions"


def head(method, path, token=None, **headers):
    headers = {"Host": "localhost"} | ({"Authorization": f"Bearer {token}"} if token else {}) | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode()


class Wire:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def send(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def reply(self):
        """The status and the decoded body."""
        top = await self.reader.readuntil(b"\r\n\r\n")
        body = await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", top)[1]))
        return int(top.split()[1]), json.loads(body)

    async def until_closed(self):
        """How many more bytes came."""
        size = 0
        with suppress(ConnectionError):
            async with asyncio.timeout(30):
                while chunk := await self.reader.read(1 << 20):
                    size += len(chunk)
        return size


@asynccontextmanager
async def connect(server, **options):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(server.url.rpartition(":")[2]), **options)
    try:
        yield Wire(reader, writer)
    finally:
        writer.transport.abort()
        await asyncio.sleep(0)


async def eventually(condition):
    """For what the server does on its own and tells nobody."""
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
