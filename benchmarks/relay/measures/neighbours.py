"""How long one owner's upload takes while another owner does the heaviest things that the limits allow."""

import asyncio
import json
import os
import resource
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from time import perf_counter
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benchmarks.relay.bench import Bench, Row
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.installation import Api, Installation
from benchmarks.relay.postgres_server import postgres_server

_MIB = 1024 * 1024
_MEMORY_CAP = 2048 * _MIB
_LONGEST_UPLOAD_SECONDS = 0.5
_PAUSE_SECONDS = 0.05
_PHOTO = os.urandom(300_000)
_TEXT = {"key": "note", "type": "SINGLE_LINE", "text": "Note"}

Case = Callable[[Api], Awaitable[str]]
"""Does one owner's heavy work, and says how that ended."""


def _choice(options: int, version: int = 0) -> dict[str, Any]:
    listed = [{"key": f"o{number}", "text": f"Village {number} of list {version}"} for number in range(options)]
    return {"key": "place", "type": "PICK_ONE", "text": "Place", "options": listed}


async def _publish(api: Api, question: dict[str, Any]) -> None:
    repeat = {"key": "rows", "type": "REPEAT", "text": "Rows", "questions": [question]}
    await api.call("POST", "/api/forms", json={"key": "heavy", "name": "Heavy", "questions": [repeat]})


async def _submit(api: Api, entries: list[dict[str, str]]) -> Any:
    return await api.call("POST", "/api/forms/heavy/submissions", json={"answers": {"rows": entries}})


def _reports(link: str, entries: int, at_once: int) -> Case:
    async def fetch(api: Api, url: str) -> int:
        async with api.session.get(url) as reply:
            async for _ in reply.content.iter_any():
                pass
            if reply.status not in (200, 413, 503):
                raise Unmeasurable(f"A report got {reply.status}.")
            return reply.status

    async def case(api: Api) -> str:
        await _publish(api, _TEXT)
        stored = await _submit(api, [{"note": f"entry {number:05}"} for number in range(entries)])
        payload = await api.call("GET", f"/api/submissions/{stored['id']}/payload?rbr_link=true&data=simple")
        statuses = await asyncio.gather(*(fetch(api, payload["Respondent"][link]) for _ in range(at_once)))
        return ", ".join(f"{count} got {status}" for status, count in Counter(statuses).items())

    return case


@asynccontextmanager
async def _counting_receiver() -> AsyncIterator[tuple[str, asyncio.Queue[int]]]:
    """Yields a URL, and a queue that gets the size of each body that arrives there."""
    sizes: asyncio.Queue[int] = asyncio.Queue()

    async def receive(request: web.BaseRequest) -> web.Response:
        sizes.put_nowait(sum([len(chunk) async for chunk in request.content.iter_any()]))
        return web.Response()

    runner = web.ServerRunner(web.Server(receive))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", sizes
    finally:
        await runner.cleanup()


async def _condition(api: Api) -> str:
    await _publish(api, _TEXT)
    async with _counting_receiver() as (url, sizes):
        await api.add_destination("heavy", url, when=" OR ".join(f'note LIKE "%x{term}%"' for term in range(450)))
        await _submit(api, [*({"note": f"entry {number}"} for number in range(1999)), {"note": "x449"}])
        await sizes.get()
    return "delivered"


async def _full_payloads(api: Api) -> str:
    await _publish(api, _choice(5_000))
    async with _counting_receiver() as (url, sizes):
        for number in range(6):
            await api.add_destination("heavy", f"{url}/{number}", data="full")
        await _submit(api, [{"place": f"o{number}"} for number in range(120)])
        received = [await sizes.get() for _ in range(6)]
    return f"{min(received) / _MIB:.0f} MiB each"


async def _form_versions(api: Api) -> str:
    for version in range(30):
        await _publish(api, await asyncio.to_thread(_choice, 50_000, version))
        await _submit(api, [{"place": "o1"}])
    await api.call("DELETE", "/api/forms/heavy?erase=true")
    return "removed"


async def _flood(api: Api) -> str:
    await _publish(api, {"key": "photo", "type": "FILE_UPLOAD", "text": "Photo"})
    token = (await api.call("POST", "/api/tokens", json={"name": "public", "scope": "submit"}))["token"]
    public, content = Api(api.session, api.port, token), bytes(_MIB)

    async def send_some() -> None:
        for _ in range(60):
            await _upload(public, "heavy", {"rows": [{"photo": "photo.jpg"}]}, content)

    await asyncio.gather(*(send_some() for _ in range(16)))
    return "all stored"


_CASES: dict[str, Case] = {
    "the PDF of 25,000 repeat entries": _reports("rbrPdfLink", 25_000, 1),
    "nine PDFs of 2,000 entries": _reports("rbrPdfLink", 2_000, 9),
    "nine report pages of 25,000 entries": _reports("rbrLink", 25_000, 9),
    "450 LIKE terms on 2,000 entries": _condition,
    "six full payloads, with 5,000 options in a repeat": _full_payloads,
    "30 versions of a form with 50,000 options": _form_versions,
    "960 uploads of 1 MiB through a submit token, 16 at a time": _flood,
}


async def _upload(api: Api, form: str, answers: dict[str, Any], photo: bytes) -> None:
    parts = aiohttp.FormData({"submission": json.dumps({"answers": answers})})
    parts.add_field("file", photo, filename="photo.jpg")
    await api.call("POST", f"/api/forms/{form}/submissions", data=parts)


def _resident_bytes(server: psutil.Process) -> int:
    total = 0
    for process in (server, *server.children()):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


async def _beside(installation: Installation, name: str, case: Case) -> Row:
    async with installation.serving() as node, aiohttp.ClientSession() as own_connections:
        resource.prlimit(node.pid, resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
        other, server = Api(own_connections, node.api.port, node.apis[1].token), psutil.Process(node.pid)
        questions = [{"key": "photo", "type": "FILE_UPLOAD", "text": "Photo"}]
        await other.call("POST", "/api/forms", json={"key": "light", "name": "Light", "questions": questions})
        heavy, waits, memory = asyncio.ensure_future(case(node.api)), [], 0
        try:
            while not heavy.done():
                began = perf_counter()
                await _upload(other, "light", {"photo": "photo.jpg"}, _PHOTO)
                waits.append(perf_counter() - began)
                memory = max(memory, _resident_bytes(server))
                await asyncio.sleep(_PAUSE_SECONDS)
            ending = await heavy
        finally:
            heavy.cancel()
        with suppress(Unmeasurable):  # unless the case has removed it
            await node.api.call("DELETE", "/api/forms/heavy?erase=true")
    return Row(
        f"another owner's upload beside {name}",
        f"{max(waits) * 1000:.0f} ms, the slowest of {len(waits)}; {memory / _MIB:.0f} MiB; {ending}",
        "under 500 ms and 2 GiB",
        max(waits) < _LONGEST_UPLOAD_SECONDS and memory < _MEMORY_CAP,
    )


async def neighbours(bench: Bench, database: str | None = None) -> list[Row]:
    installation = await Installation.create(bench, owners=2, database=database)
    suffix = ", on PostgreSQL" if database else ""
    return [await _beside(installation, name + suffix, case) for name, case in _CASES.items()]


async def neighbours_on_postgres(bench: Bench) -> list[Row]:
    async with postgres_server() as (url, _):
        return await neighbours(bench, url)
