"""What the demo runs on: a server with temporary data, its one owner, and a receiver."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import aiohttp

from formrelay.app.accounts.owners import NewOwner
from formrelay.base.errors import FormrelayError
from formrelay.base.settings import Settings, StorageSettings
from formrelay.demo.receiver import Answer, ReceivedRequest, receiving
from formrelay.service import run_service

FORM = "/forms/playground-checks"
TIMEOUT_SECONDS = 30

LineKind = Literal["heading", "plain", "sent", "taken", "refused", "waiting"]


class DemoFailed(FormrelayError):
    pass


@dataclass(frozen=True)
class Environment:
    url: str
    receiver_url: str
    owner: NewOwner
    report: Callable[[LineKind, str], None]
    session: aiohttp.ClientSession
    answers: dict[str, Answer] = field(repr=False)  # how the receiver answers, by path

    async def api(self, method: str, path: str, document: Any = None) -> Any:
        headers = {"Authorization": f"Bearer {self.owner.token}"}
        async with self.session.request(method, f"{self.url}/api{path}", json=document, headers=headers) as reply:
            if not reply.ok:
                raise DemoFailed(f"The demo failed: {method} {path} got {reply.status}: {await reply.text()}")
            return await reply.json()

    async def add_destination(self, path: str, answer: Answer, **fields: Any) -> Any:
        self.answers[path] = answer
        return await self.api("POST", f"{FORM}/destinations", {"url": self.receiver_url + path, **fields})

    async def wait_for_queue(self, queue_id: int, state: str) -> None:
        async with time_limit(f"queue {queue_id} to be {state}"):
            while (await self.api("GET", f"/queues/{queue_id}"))["state"] != state:
                await asyncio.sleep(0.02)


@asynccontextmanager
async def time_limit(awaited: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise DemoFailed(f"The demo failed: it waited {TIMEOUT_SECONDS} seconds for {awaited}.") from None


@asynccontextmanager
async def start_environment(port: int, report: Callable[[LineKind, str], None]) -> AsyncIterator[Environment]:
    answers: dict[str, Answer] = {}

    async def accept_anything(request: ReceivedRequest) -> tuple[int, str]:
        report("taken", f"receiver  ← {request.method} {request.target.partition('?')[0]}, 200")
        return 200, "Thanks."

    async def answer(request: ReceivedRequest) -> tuple[int, str]:
        return await answers.get(request.target.partition("?")[0], accept_anything)(request)

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="formrelay-demo-")))
        receiver_url = await stack.enter_async_context(receiving(0, answer))
        settings = Settings(StorageSettings(folder), port=port, allow=("localhost",))
        service = await stack.enter_async_context(run_service(settings, grace_seconds=1))
        owner = await service.relay.owners.add("demo@example.org")
        session = await stack.enter_async_context(aiohttp.ClientSession())
        yield Environment(service.url, receiver_url, owner, report, session, answers)
