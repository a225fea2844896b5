import pytest

from formrelay.base.clock import MINUTE
from formrelay.sources import client
from tests.field_tools.conftest import run  # noqa: F401 (a fixture)
from tests.support.central import Central
from tests.support.kobo import Kobo, asset


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))


@pytest.fixture
async def kobo():
    async with Kobo(most_per_page=2) as running:
        running.deploy(asset())
        yield running


@pytest.fixture
async def central(server):
    async with Central(server.clock, most_per_page=2) as running:
        yield running


class Pulled:
    """A source, as its owner sees it."""

    def __init__(self, server, api, added):
        self.server, self.api, self.id = server, api, added["id"]
        self.path, self.form = f"/api/sources/{added['id']}", added["form"]

    async def shown(self):
        await self.server.until_idle()
        return await self.api.get(self.path)

    async def round(self):
        await self.server.advance(MINUTE)
        return await self.shown()

    async def full_round(self, **request):
        await self.api.post(f"{self.path}/pull", request or None)
        return await self.shown()

    async def submissions(self):
        return {each["key"]: each for each in await self.api.items(f"/api/forms/{self.form}/submissions")}

    async def answers(self, question):
        return {key: each["answers"].get(question) for key, each in (await self.submissions()).items()}

    async def photos(self):
        """The content of each submission's photo, or None if it is not stored."""
        files = {key: photo[0] for key, photo in (await self.answers("photo")).items() if photo}
        return {
            key: (await self.api.send("GET", file["url"])).body if file["size"] else None for key, file in files.items()
        }


@pytest.fixture
def add(server, api):
    async def add_source(tool, **fields):
        reply = await api.send("POST", "/api/sources", tool.source | fields)
        assert reply.status == 201, reply.body
        await server.until_idle()
        return Pulled(server, api, reply.json)

    return add_source
