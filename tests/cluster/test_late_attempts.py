"""A node that stood still finishes its attempt after another has taken the queue, and has sent newer data."""

import asyncio

import pytest

from formrelay.base.clock import SECOND
from formrelay.destinations.files.transfer import Transfer
from formrelay.net.http import HttpClient
from formrelay.net.outcomes import AttemptFailed
from tests.destinations.files.conftest import HOMES, picture
from tests.support.file_servers import file_server, revision_in
from tests.support.postgres import query
from tests.support.receiver import Receiver
from tests.support.server import Server


class Standstill:
    """Holds the first call of a method until `ends` is set. With `breaks`, that call fails after its work."""

    def __init__(self, monkeypatch, owner, name, *, breaks=False):
        self.began, self.ends, method = asyncio.Event(), asyncio.Event(), getattr(owner, name)

        async def held(*given):
            if self.began.is_set():
                return await method(*given)
            self.began.set()
            await self.ends.wait()
            result = await method(*given)
            if breaks:
                raise AttemptFailed("The connection broke.")
            return result

        monkeypatch.setattr(owner, name, held)


async def overtake(server, storage, token, standstill, change):
    await standstill.began.wait()
    async with Server(storage, server.clock) as other:
        query(
            storage.database,
            f"DELETE FROM nodes WHERE lease = '{server.service.store.database.backend.leases.current}'",
        )
        await other.api(token).post("/api/queues/1/retry")
        await change(other.api(token))
        await other.until_idle()
        standstill.ends.set()
        await server.until_idle()
        await server.advance(2 * SECOND)
        await other.until_idle()


@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize("deleted", [False, True])
async def test_a_mirror_ends_true(server, api, storage, tmp_path, request, monkeypatch, deleted, breaks):
    with file_server("s3", tmp_path, request) as remote:  # which, having no folders, takes an upload at any time
        await api.publish(HOMES)
        await api.add_destination(form="homes", mirror=True, **remote.fields())
        standstill = Standstill(monkeypatch, Transfer, "_upload", breaks=breaks)
        home = await api.submit(form="homes", photo=picture(b"old", "old.jpg"))

        async def change(other):
            if deleted:
                await other.delete(f"/api/submissions/{home['id']}")
            else:
                await other.edit(home, photo=picture(b"new", "new.png"))

        await overtake(server, storage, api.token, standstill, change)
        held = remote.files()
        assert [revision_in(each) if path.endswith(".json") else each for path, each in sorted(held.items())] == (
            [] if deleted else [b"new", 2]
        )
        assert query(storage.database, "SELECT count(*) FROM notes") == [(0 if deleted else 1,)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"method": "PUT", "body": '"{{ answers.note }}"'}, ["old", "new", "old", "new"]),
        ({"method": "POST", "body": '"{{ answers.note }}"'}, ["old", "new", "old"]),
        ({"data": "simple"}, ["old", "new", "old"]),
    ],
    ids=["upsert", "notification", "payload"],
)
async def test_only_a_receiver_that_cannot_tell_gets_the_newest_again(
    server, api, receiver, storage, monkeypatch, settings, expected
):
    await api.add_destination(receiver.url, **settings)
    standstill = Standstill(monkeypatch, HttpClient, "send")
    visit = await api.submit(note="old")
    await overtake(server, storage, api.token, standstill, lambda other: other.edit(visit, note="new"))
    assert ["old" if b'"old"' in each.body else "new" for each in receiver.requests] == expected


async def test_a_step_whose_commit_got_no_reply_is_not_taken_for_a_late_one(proxied, proxy):
    async with Server(proxied) as node, Receiver(node.clock) as receiver:
        api = await node.new_owner("owner@example.org")
        await api.publish()
        await api.add_destination(receiver.url, method="PUT", body='"{{ answers.note }}"')
        proxy.lose_commit_after = b"INSERT INTO attempts"
        await api.submit(note="once")
        await node.until_idle()
        assert (proxy.lost_replies, len(receiver.requests)) == (1, 1)
