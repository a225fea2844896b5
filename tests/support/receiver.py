"""A real HTTP receiver on loopback that keeps what it gets, and answers as it is told."""

import asyncio
import inspect
import json
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Received:
    method: str
    path: str
    raw_query: str
    query: dict
    headers: dict  # names in any case
    body: bytes
    at: int | None  # on the test's clock
    status: int | None = None

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def summary(self):
        """Event, submission key and revision, of a JSON sender or a trigger."""
        if self.method == "GET":
            return self.query["event"], self.query["customid"], int(self.query["revision"])
        return self.json["Event"], self.json["Respondent"]["SubmissionKey"], self.json["Respondent"]["Revision"]


class Receiver:
    """`reply` is a status, or a function (plain or async) of the `Received` that gives a status or a `web.Response`."""

    def __init__(self, clock=None):
        self.reply = 200
        self.requests = []
        self._clock = clock
        self._arrived = asyncio.Condition()

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _handle(self, request):
        body = await request.content.read()
        raw_query = request.raw_path.partition("?")[2]
        at = self._clock and self._clock.now()
        received = Received(request.method, request.path, raw_query, dict(request.query), request.headers, body, at)
        async with self._arrived:
            self.requests.append(received)
            self._arrived.notify_all()
        reply = self.reply(received) if callable(self.reply) else self.reply
        reply = await reply if inspect.isawaitable(reply) else reply
        response = web.Response(status=reply) if isinstance(reply, int) else reply
        received.status = response.status
        return response

    async def until(self, test):
        async with asyncio.timeout(60), self._arrived:
            await self._arrived.wait_for(test)

    async def wait_for(self, count):
        """All requests so far, once there are at least `count`."""
        await self.until(lambda: len(self.requests) >= count)
        return self.requests

    def summaries(self, path=None):
        return [request.summary for request in self.requests if path in (None, request.path)]


class DocumentedCopy:
    """What the receiver of docs/payloads.md holds: it ignores a lower revision, and remembers that of a deletion."""

    def __init__(self, requests=()):
        self._newest = {}
        for request in requests:
            self.apply(request)

    def apply(self, request):
        _, key, revision = request.summary
        if key not in self._newest or revision >= self._newest[key].summary[2]:
            self._newest[key] = request

    def revisions(self):
        return {key: request.summary[2] for key, request in self._newest.items() if request.summary[0] != "deleted"}

    def answers(self):
        return {key: self._newest[key].json["Answers"] for key in self.revisions()}
