"""The server's peak memory while it uploads one file to a mirror: python -m benchmarks.large_files [MiB ...]"""

import asyncio
import logging
import re
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from formrelay.base.settings import StorageSettings
from tests.support.api import Api, multipart
from tests.support.file_servers import KINDS, file_server
from tests.support.process import ServerProcess, new_owner_token
from tests.support.s3 import S3Server

MIB = 2**20


def peak_mib(server):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


async def measure(remote, folder, sizes):
    storage = StorageSettings(folder / "data")
    token, limit = await new_owner_token(storage), f"--max-request-bytes={(max(sizes) + 1) * MIB}"
    async with ServerProcess(storage, limit) as server, aiohttp.ClientSession() as session:
        api = Api(session, server, token)
        await api.publish()
        await api.add_destination(**remote.fields(), mirror=True)
        for size in sizes:
            await api.post("/api/queues/1/pause")
            with tempfile.TemporaryFile(dir=folder) as video:
                video.truncate(size * MIB)
                parts = multipart(("video", "video.mp4", video), submission='{"answers": {"photo": "video.mp4"}}')
                await api.post("/api/forms/visits/submissions", data=parts)
            await server.kill()  # so that the peak is of sending alone
            await server.start()
            started = time.monotonic()
            await api.post("/api/queues/1/resume")
            while await api.items("/api/deliveries", state="pending"):
                await asyncio.sleep(0.1)
            assert not await api.items("/api/deliveries", state="failed")
            yield f"{size} MiB: peak {peak_mib(server):.0f} MiB, {time.monotonic() - started:.1f} s"


async def main(sizes):
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder, S3Server(folder) as s3:
            fixtures = SimpleNamespace(getfixturevalue={"s3": s3}.get)
            with file_server(kind, Path(folder), fixtures) as remote:
                async for line in measure(remote, Path(folder), sizes):
                    print(kind, line, flush=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)  # or the FTP server logs each command
    asyncio.run(main([int(each) for each in sys.argv[1:]] or [1, 400]))
