"""The time and memory of exports, and how they delay others: `python -m benchmarks.exports`.

The store is filled as for `console_pages`. For each format a new `formrelay serve` process exports the oldest tenth of
the submissions, and then all of them. Meanwhile another owner submits ten times a second.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
from rich.console import Console as Terminal
from rich.table import Table

from benchmarks.console_pages import fill, milliseconds, set_up
from formrelay.base.clock import DAY, Clock, iso
from formrelay.base.settings import StorageSettings
from tests.support.process import ServerProcess
from tests.support.receiver import Receiver
from tests.support.server import Server


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


async def add_neighbour(storage):
    async with Server(storage, Clock()) as server:
        api = await server.new_owner("neighbour@example.org")
        await api.publish()
        return {"Authorization": f"Bearer {api.token}"}


async def submit(session, headers):
    started = time.perf_counter()
    async with session.post("/api/forms/visits/submissions", json={"answers": {}}, headers=headers) as reply:
        reply.raise_for_status()
    return (time.perf_counter() - started) * 1000


async def measure(server, session, neighbour, file_format, tenth):
    path = f"/forms/1/export?format={file_format}"
    await submit(session, neighbour)
    await milliseconds(session, f"{path}&until={tenth}")
    peak_of_tenth, export, waits = peak_mib(server), asyncio.create_task(milliseconds(session, path)), []
    while not export.done():
        waits.append(await submit(session, neighbour))
        await asyncio.sleep(0.1)
    peaks, delays = f"{peak_of_tenth:.0f}; {peak_mib(server):.0f}", f"{statistics.median(waits):.0f}; {max(waits):.0f}"
    return file_format, f"{export.result() / 1000:.1f}", peaks, delays


async def main(count, formats):
    headings = "format", "seconds", "peak MiB: a tenth; all", "another owner's submission, ms: median; slowest"
    table = Table(*headings, title=f"{count:,} submissions")
    with tempfile.TemporaryDirectory() as folder:
        storage = StorageSettings(Path(folder) / "data")
        async with Receiver() as receiver:
            cookies, neighbour = await set_up(storage, receiver), await add_neighbour(storage)
            await fill(storage, count)
            tenth = iso(Clock().now() - 7 * DAY * 9 // 10)
            for each in formats:
                async with (
                    ServerProcess(storage) as server,
                    aiohttp.ClientSession(server.url, cookies=cookies) as session,
                ):
                    table.add_row(*await measure(server, session, neighbour, each, tenth))
    Terminal().print(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=100_000)
    parser.add_argument("--formats", nargs="+", default=["xlsx", "csv"])
    arguments = parser.parse_args()
    asyncio.run(main(arguments.submissions, arguments.formats))
