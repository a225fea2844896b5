"""Two nodes in this process. Their clock stands still, so no sweep happens unless a test asks for one."""

import asyncio
import threading
from contextlib import closing

import psycopg
import pytest

from formrelay.base.clock import SECOND
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.opening import open_backend
from formrelay.store.queries import queues, revisions
from tests.support.postgres import query
from tests.support.server import Server


@pytest.fixture
async def other(server, storage):
    async with Server(storage, server.clock) as running:
        yield running


@pytest.fixture
async def gate(api, receiver, other):
    """`server` has an attempt under way, which ends when this is set. One more delivery waits behind it."""
    opened = asyncio.Event()

    async def reply(request):
        await opened.wait()
        return 200

    receiver.reply = reply
    await api.add_destination(receiver.url)
    for key in "ab":
        await api.submit(key)
    await receiver.wait_for(1)
    yield opened
    opened.set()


def keys(receiver):
    return [key for _, key, _ in receiver.summaries()]


def lease_of(node):
    return node.service.store.database.backend.leases.current


async def test_a_queue_that_a_live_node_runs_is_neither_swept_nor_taken(server, other, api, receiver, gate):
    now = server.clock.now()
    assert await other.service.store.database.read(lambda tx: queues.due(tx, now, lease_of(other))) == []
    assert len(await server.service.store.database.read(lambda tx: queues.due(tx, now, lease_of(server)))) == 1
    await other.api(api.token).post("/api/queues/1/retry")
    await other.api(api.token).submit("c")
    await other.until_idle()
    assert keys(receiver) == ["a"]
    gate.set()
    await server.until_idle()
    assert keys(receiver) == ["a", "b", "c"]


async def test_a_clean_stop_hands_its_queues_over_with_no_sweep(server, other, receiver, storage, gate):
    stopping = asyncio.create_task(server.stop())
    while not server.service.background.stopping:
        await asyncio.sleep(0)
    gate.set()
    await stopping
    assert query(storage.database, "SELECT lease FROM nodes") == [(lease_of(other),)]
    await receiver.wait_for(2)
    await other.until_idle()
    assert keys(receiver) == ["a", "b"]


async def test_a_delivery_that_was_claimed_before_the_lease_was_lost_is_not_sent(
    server, api, receiver, storage, monkeypatch
):
    await api.add_destination(receiver.url)
    load, taken, thawed = revisions.to_send, threading.Event(), threading.Event()

    def freeze(*given):
        taken.set()
        thawed.wait()
        return load(*given)

    monkeypatch.setattr(revisions, "to_send", freeze)
    await api.submit("a")
    await asyncio.to_thread(taken.wait)
    lost = lease_of(server)
    query(storage.database, "DELETE FROM nodes; NOTIFY formrelay")
    while lease_of(server) == lost:
        await asyncio.sleep(0.01)
    thawed.set()
    await server.until_idle()
    assert keys(receiver) == []
    await server.advance(2 * SECOND)
    assert keys(receiver) == ["a"]


async def test_a_frozen_writer_holds_up_its_owner_alone_and_not_for_long(server, api, storage):
    neighbour = await server.new_owner("neighbour@example.org")
    backend = open_backend(storage)
    with closing(backend.connect()) as frozen:
        backend.begin_write(frozen, {1})
        await neighbour.publish()
        frozen.execute("SELECT 1")  # it still has its transaction
        await api.submit("a")
        with pytest.raises(psycopg.Error, match=r"idle-in-transaction|closed the connection"):
            frozen.execute("COMMIT")


async def test_changes_of_one_owner_or_of_none_never_overlap_between_nodes(server, other, storage):
    query(storage.database, "CREATE TABLE tally AS SELECT 0 AS count, generate_series(1, 3) AS owner_id")

    def add_one(owner_id):
        def change(tx):
            for each in [3, 2, 1] if owner_id == NO_OWNER else [owner_id]:
                [(count,)] = tx.connection.execute("SELECT count FROM tally WHERE owner_id = %s", (each,))
                tx.connection.execute("UPDATE tally SET count = %s WHERE owner_id = %s", (count + 1, each))

        return change

    async def work(node, owner_id):
        for _ in range(10 if owner_id == NO_OWNER else 30):
            await node.service.store.database.write(owner_id, add_one(owner_id))

    await asyncio.gather(*(work(server, each) for each in (0, 1, 2, 3)), *(work(other, each) for each in (3, 2, 1, 0)))
    assert query(storage.database, "SELECT count FROM tally") == [(80,)] * 3
