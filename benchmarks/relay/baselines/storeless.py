"""A relay that stores nothing: what HTTP in and HTTP out cost by themselves."""

import asyncio
import os
from functools import cache

import aiohttp

from benchmarks.relay.baselines.intake import serve

_under_way: set[asyncio.Task[None]] = set()


@cache
def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(os.environ["RECEIVER_URL"], headers={"Content-Type": "application/json"})


async def _deliver(path: str, body: bytes) -> None:
    async with _session().post(path, data=body, raise_for_status=True) as reply:
        await reply.read()


async def _accept(path: str, body: bytes) -> None:
    task = asyncio.create_task(_deliver(path, body))
    _under_way.add(task)
    task.add_done_callback(_under_way.discard)


if __name__ == "__main__":
    serve(_accept)
