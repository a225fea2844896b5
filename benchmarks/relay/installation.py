"""formrelay as an operator runs it, with default settings, set up through its API."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter
from typing import Any

import aiohttp

from benchmarks.relay import survey
from benchmarks.relay.bench import ANSWERS, QUEUES, Bench
from benchmarks.relay.contender import Contender
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.load import Endpoint
from benchmarks.relay.processes import free_port, started
from formrelay.app.accounts.owners import Owners
from formrelay.base.clock import Clock
from formrelay.base.settings import StorageSettings
from formrelay.store.opening import open_store

_CALLS_AT_ONCE = 20


@dataclass(frozen=True)
class Api:
    """A client for the API of one node, with the token of one owner."""

    session: aiohttp.ClientSession
    port: int
    token: str

    async def call(self, method: str, path: str, **options: Any) -> Any:
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Authorization": f"Bearer {self.token}"}
        async with self.session.request(method, url, headers=headers, **options) as reply:
            if not reply.ok:
                raise Unmeasurable(f"{method} {path} got {reply.status}: {await reply.text()}")
            return await reply.json(content_type=None)

    async def add_form(self, key: str, *urls: str, answers: int = ANSWERS, **settings: Any) -> None:
        await self.call("POST", "/api/forms", json=survey.form(key, answers))
        for url in urls:
            await self.add_destination(key, url, **settings)

    async def add_destination(self, form: str, url: str, **settings: Any) -> Any:
        return await self.call("POST", f"/api/forms/{form}/destinations", json={"url": url, **settings})

    async def add_endpoint(self, bench: Bench, form: str, answers: int = ANSWERS) -> Endpoint:
        await self.add_form(form, f"{bench.receiver.url}/{form}", answers=answers)
        return Endpoint(self.port, form, self.token, answers)

    async def submit(self, form: str) -> None:
        """Sends a submission whose delivery is not expected to arrive."""
        body = (b"0" * survey.SERIAL_DIGITS).join(survey.around_serial(ANSWERS))
        await self.call("POST", f"/api/forms/{form}/submissions", data=body)

    async def queues(self) -> list[Any]:
        pages = [await self.call("GET", "/api/queues", params={"limit": 1000})]
        while after := pages[-1]["next"]:
            pages.append(await self.call("GET", "/api/queues", params={"limit": 1000, "after": after}))
        return [queue for page in pages for queue in page["items"]]

    async def until_waiting(self, queues: int) -> None:
        while sum(queue["state"] == "waiting" for queue in await self.queues()) < queues:
            await asyncio.sleep(0.5)


@dataclass(frozen=True)
class Node:
    pid: int
    start_seconds: float  # until /health answered
    apis: list[Api]  # one for each owner

    @property
    def api(self) -> Api:
        return self.apis[0]


@dataclass(frozen=True)
class Installation:
    bench: Bench
    storage: StorageSettings
    tokens: list[str]

    @classmethod
    async def create(cls, bench: Bench, *, owners: int = 1, database: str | None = None) -> "Installation":
        folder = bench.new_folder()
        storage = StorageSettings(folder, database, str(folder / "files"), folder / "key")
        async with open_store(storage) as store:
            added = [await Owners(store, Clock()).add(f"owner-{number}@example.org") for number in range(owners)]
        return cls(bench, storage, [owner.token for owner in added])

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[Node]:
        port, began = free_port(), perf_counter()
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in vars(self.storage).items() if value]
        command = (sys.executable, "-m", "formrelay", "serve", f"--port={port}", "--allow=127.0.0.1", *flags)
        async with (
            started(*command, log=self.bench.new_folder() / "formrelay.log", ready="Listening on") as pid,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=_CALLS_AT_ONCE, keepalive_timeout=1)) as session,
        ):
            apis = [Api(session, port, token) for token in self.tokens]
            await apis[0].call("GET", "/health")
            yield Node(pid, perf_counter() - began, apis)


async def under_load(bench: Bench, nodes: Sequence[Node], store_pid: int | None = None) -> Contender:
    """Adds the queues of the load, spread over the nodes and the owners."""
    apis = [node.apis[number % len(node.apis)] for number, node in zip(range(QUEUES), cycle(nodes))]
    endpoints = await asyncio.gather(*(api.add_endpoint(bench, f"load-{number}") for number, api in enumerate(apis)))
    return Contender(bench, endpoints, [node.pid for node in nodes], store_pid)


@asynccontextmanager
async def fresh_formrelay(bench: Bench) -> AsyncIterator[tuple[Node, Contender]]:
    async with (await Installation.create(bench)).serving() as node:
        yield node, await under_load(bench, [node])
