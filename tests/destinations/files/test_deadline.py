import asyncio

import pytest

from formrelay.destinations.files.drop import Drop
from formrelay.destinations.files.transfer import Content, Folder

TIMEOUT = 30


class SlowFolder(Folder):
    """Each chunk takes `seconds` on the event loop's clock."""

    def __init__(self, monkeypatch, seconds):
        self.received, loop = b"", asyncio.get_running_loop()
        real_time = loop.time
        monkeypatch.setattr(loop, "time", lambda: real_time() + len(self.received) * seconds)

    async def upload(self, path, content):
        async for chunk in content.read():
            self.received += chunk
            for _ in range(3):  # a timer that is due fires
                await asyncio.sleep(0)

    async def remove(self, path):
        raise AssertionError


async def upload_five_chunks(folder):
    async def read():
        for _ in range(5):
            yield b"x"

    transfer = Drop({"video.mp4": Content(read, 5, "")})
    async with transfer.deadline(TIMEOUT):
        await transfer.run(folder)


async def test_a_slow_upload_may_outlast_the_timeout(monkeypatch):
    await upload_five_chunks(folder := SlowFolder(monkeypatch, TIMEOUT / 2))
    assert folder.received == b"xxxxx"


async def test_an_upload_that_stands_still_times_out(monkeypatch):
    with pytest.raises(TimeoutError):
        await upload_five_chunks(folder := SlowFolder(monkeypatch, TIMEOUT + 1))
    assert folder.received == b"x"
