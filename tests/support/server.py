"""The whole service in the test's own process, on a real socket and a manual clock."""

from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp

from formrelay.base.settings import Settings
from formrelay.service import run_service
from tests.support.api import Api
from tests.support.clock import ManualClock


class Server:
    def __init__(self, storage, clock=None, **settings):
        self.clock = clock or ManualClock()
        self.settings = Settings(storage, **{"port": 0, "allow": ("127.0.0.1",), **settings})
        self._running = AsyncExitStack()

    async def __aenter__(self):
        await self.start()
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        return self

    async def __aexit__(self, *exception):
        await self._session.close()
        await self.stop()

    async def start(self, **changes):
        self.settings = replace(self.settings, **changes)
        self.service = await self._running.enter_async_context(run_service(self.settings, self.clock, grace_seconds=1))
        self.url = self.service.url
        # The same port after a restart, so that links stay the same.
        self.settings = replace(self.settings, port=int(self.url.rpartition(":")[2]))
        await self.until_idle()

    async def stop(self):
        await self._running.aclose()

    async def restart(self, **changes):
        await self.stop()
        await self.start(**changes)

    async def until_idle(self):
        """Returns when no attempt, email or chore is under way."""
        await self.service.background.until_idle()

    async def advance(self, milliseconds):
        await self.until_idle()
        self.clock.advance(milliseconds)
        await self.until_idle()

    async def new_owner(self, email):
        return self.api((await self.service.relay.owners.add(email)).token)

    def api(self, token=None):
        return Api(self._session, self, token)
