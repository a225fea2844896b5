"""Real processes on the real clock, with a PostgreSQL of their own, since it is restarted."""

import asyncio
import itertools
import signal
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest

from formrelay.app.accounts.owners import Owners
from formrelay.base.clock import SECOND, Clock
from formrelay.base.settings import StorageSettings
from formrelay.store.opening import open_store
from tests.support.api import Api
from tests.support.postgres import PostgresServer, query
from tests.support.process import ServerProcess
from tests.support.receiver import Receiver

BUSY_PATHS = ["/one", "/two", "/three"]
clock = Clock()


class Cluster:
    def __init__(self, postgres, url, nodes, apis, receiver):
        self.postgres, self.url, self.apis, self.receiver = postgres, url, apis, receiver
        self.healthy = list(nodes)
        self.acknowledged = {}  # RespondentID by key
        self.loading = True

    @property
    def api(self):
        return self.apis[self.healthy[0]]

    async def load(self, name):
        """As a client behind a load balancer: it repeats a submission, under its key, until some node takes it."""
        turns = itertools.count()
        for key in (f"{name}{number}" for number in itertools.count()):
            while key not in self.acknowledged:
                api = self.apis[self.healthy[next(turns) % len(self.healthy)]]
                with suppress(aiohttp.ClientError, TimeoutError):
                    async with asyncio.timeout(3):
                        reply = await api.send("POST", "/api/forms/visits/submissions", {"key": key, "answers": {}})
                    assert reply.status in (200, 201, 503), reply.body
                    if reply.status != 503:
                        self.acknowledged[key] = reply.json["respondent_id"]
                await asyncio.sleep(0.05)
            if not self.loading:
                return

    async def more_arrive(self):
        await self.receiver.wait_for(len(self.receiver.requests) + 30)

    def at(self, path):
        return [request for request in self.receiver.requests if request.path == path]

    async def catch_sending(self, form):
        """The node that has an attempt under way for a new form, with one more delivery behind it."""
        await self.api.publish(key=form)
        queue = (await self.api.add_destination(f"{self.receiver.url}/{form}", form, timeout=300))["queue"]
        for key in "ab":
            await self.api.submit(key, form)
        await self.receiver.until(lambda: self.at(f"/{form}"))
        sql = "SELECT process FROM nodes JOIN queues ON leased_to = lease WHERE id = %s"
        [(process,)] = query(self.url, sql, queue)
        [node] = [node for node in self.healthy if f":{node.process.pid} " in process]
        self.healthy.remove(node)
        return node, queue


@pytest.fixture
async def cluster(tmp_path):
    """Three nodes that start together on a database with no tables, and with no key or file store yet."""
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(PostgresServer())
        url = postgres.new_database("template0")
        places = [StorageSettings(tmp_path / name, url, str(tmp_path / "files"), tmp_path / "key") for name in "abc"]
        starts = [stack.enter_async_context(ServerProcess(place)) for place in places]
        nodes = await asyncio.gather(*starts, return_exceptions=True)
        assert all(isinstance(node, ServerProcess) for node in nodes), nodes
        async with open_store(places[0]) as store:
            owner = await Owners(store, clock).add("owner@example.org")
        session = await stack.enter_async_context(aiohttp.ClientSession())
        receiver = await stack.enter_async_context(Receiver(clock))
        yield Cluster(postgres, url, nodes, {node: Api(session, node, owner.token) for node in nodes}, receiver)
        assert [line for node in nodes for line in node.log if 'File "' in line] == []


async def test_nothing_is_lost_or_reordered_when_a_node_dies_another_freezes_and_the_database_restarts(cluster):
    receiver, late = cluster.receiver, asyncio.Event()

    async def reply(request):
        if request.path in BUSY_PATHS or cluster.at(request.path)[0] is not request:
            return 200
        await late.wait()
        return 400  # were this recorded, its delivery would fail

    receiver.reply = reply
    await cluster.api.publish()
    for path in BUSY_PATHS:
        await cluster.api.add_destination(receiver.url + path)

    async with asyncio.TaskGroup() as clients:
        for name in "xyz":
            clients.create_task(cluster.load(name))
        await cluster.more_arrive()

        killed, _ = await cluster.catch_sending("killed")
        await killed.kill()
        struck_at = {"/killed": clock.now()}
        frozen, frozen_queue = await cluster.catch_sending("frozen")
        frozen.process.send_signal(signal.SIGSTOP)
        struck_at["/frozen"] = clock.now()
        late.set()
        await receiver.until(lambda: all(len(cluster.at(path)) >= 3 for path in struck_at))

        frozen.process.send_signal(signal.SIGCONT)
        cluster.healthy.append(frozen)
        await cluster.more_arrive()

        await asyncio.to_thread(cluster.postgres.crash)
        assert (await cluster.api.send("GET", "/health")).status == 503
        await asyncio.to_thread(cluster.postgres.start)
        await cluster.more_arrive()
        cluster.loading = False

    in_order = sorted(cluster.acknowledged, key=cluster.acknowledged.get)
    await receiver.until(lambda: all(in_order[-1] in keys(cluster.at(path)[-2:]) for path in BUSY_PATHS))
    for path in BUSY_PATHS:
        arrived = keys(cluster.at(path))
        assert list(dict.fromkeys(arrived)) == in_order
        assert len(arrived) - len(in_order) <= 2  # one repeat for each node that failed
        assert len({request.id for request in cluster.at(path)}) == len(in_order)
    for path, moment in struck_at.items():
        assert keys(cluster.at(path)) == ["a", "a", "b"]
        assert cluster.at(path)[1].at - moment < 15 * SECOND
    for delivery in await cluster.apis[frozen].items("/api/deliveries", queue=frozen_queue):
        attempts = (await cluster.apis[frozen].get(f"/api/deliveries/{delivery['id']}"))["attempts"]
        assert (delivery["state"], [attempt["status"] for attempt in attempts]) == ("delivered", [200])
    assert len(query(cluster.url, "SELECT * FROM nodes")) == 2


def keys(requests):
    return [request.summary[1] for request in requests]
