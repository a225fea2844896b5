"""What the demo plays on: a server on scratch data, its one owner, and a receiver."""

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
PATIENCE_SECONDS = 30

Tone = Literal["heading", "plain", "sent", "taken", "refused", "waiting"]


class DemoFailed(FormrelayError):
    pass


@dataclass(frozen=True)
class Stage:
    url: str
    receiver_url: str
    owner: NewOwner
    tell: Callable[[Tone, str], None]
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

    async def queue_becomes(self, queue_id: int, state: str) -> None:
        async with patiently(f"queue {queue_id} to be {state}"):
            while (await self.api("GET", f"/queues/{queue_id}"))["state"] != state:
                await asyncio.sleep(0.02)


@asynccontextmanager
async def patiently(awaited: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield
    except TimeoutError:
        raise DemoFailed(f"The demo failed: it waited {PATIENCE_SECONDS} seconds for {awaited}.") from None


@asynccontextmanager
async def set_stage(port: int, tell: Callable[[Tone, str], None]) -> AsyncIterator[Stage]:
    answers: dict[str, Answer] = {}

    async def take_anything(arrival: ReceivedRequest) -> tuple[int, str]:
        tell("taken", f"receiver  ← {arrival.method} {arrival.target.partition('?')[0]}, 200")
        return 200, "Thanks."

    async def answer(arrival: ReceivedRequest) -> tuple[int, str]:
        return await answers.get(arrival.target.partition("?")[0], take_anything)(arrival)

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="formrelay-demo-")))
        receiver_url = await stack.enter_async_context(receiving(0, answer))
        settings = Settings(StorageSettings(folder), port=port, allow=("localhost",))
        service = await stack.enter_async_context(run_service(settings, grace_seconds=1))
        owner = await service.relay.owners.add("demo@example.org")
        session = await stack.enter_async_context(aiohttp.ClientSession())
        yield Stage(service.url, receiver_url, owner, tell, session, answers)
