"""Several attempts at once in one queue."""

import asyncio

import pytest

from formrelay.base.clock import MINUTE, SECOND

on_sqlite = pytest.mark.only_on("sqlite")


@pytest.fixture
def replies(receiver):
    """Each request waits until the test gives its status: `replies[number].set_result(status)`."""
    waiting = []

    def reply(request):
        waiting.append(asyncio.get_running_loop().create_future())
        return waiting[-1]

    receiver.reply = reply
    return waiting


async def started(receiver, count):
    """The submissions' keys and revisions, once so many requests have come."""
    return [summary[1:] for summary in (await receiver.wait_for(count) and receiver.summaries())]


def answer(receiver, replies, key, status):
    [future] = [
        each
        for request, each in zip(receiver.requests, replies, strict=True)
        if request.summary[1] == key and not each.done()
    ]
    future.set_result(status)


async def finish(server, receiver, replies):
    receiver.reply = 200
    for future in replies:
        future.done() or future.set_result(200)
    await server.until_idle()


async def test_new_deliveries_start_at_once_and_pass_those_of_a_busy_submission(server, api, receiver, replies):
    await api.add_destination(receiver.url, parallel=3)
    await api.edit(await api.submit("a"), note="x")
    for key in "bcd":
        await api.submit(key)
    assert sorted(await started(receiver, 3)) == [("a", 1), ("b", 1), ("c", 1)]
    answer(receiver, replies, "b", 200)
    assert (await started(receiver, 4))[3:] == [("d", 1)]
    answer(receiver, replies, "a", 200)
    assert (await started(receiver, 5))[4:] == [("a", 2)]
    await finish(server, receiver, replies)
    assert ((await api.get("/api/destinations/1"))["in_step"], len(receiver.requests)) == (4, 5)


async def test_after_a_failure_it_goes_one_at_a_time_until_one_succeeds(server, api, receiver, replies):
    await api.add_destination(receiver.url, parallel=3)
    for key in "abcdef":
        await api.submit(key)
    await started(receiver, 3)
    answer(receiver, replies, "a", 503)
    while not (await api.items("/api/deliveries"))[0]["next_attempt_at"]:
        pass
    answer(receiver, replies, "b", 200)
    answer(receiver, replies, "c", 503)
    await server.until_idle()
    assert len(receiver.requests) == 3
    server.clock.advance(MINUTE)
    await started(receiver, 4)
    await api.submit("g")
    assert (await started(receiver, 4))[3:] == [("a", 1)]
    answer(receiver, replies, "a", 200)
    assert sorted((await started(receiver, 7))[4:]) == [("c", 1), ("d", 1), ("e", 1)]
    await finish(server, receiver, replies)


@on_sqlite
@pytest.mark.parametrize(("other", "limit", "most"), [(2, 4000, 2), (100, 3, 3)])
async def test_the_lowest_destination_and_the_owners_limit_bound_it(server, api, receiver, replies, other, limit, most):
    await server.restart(attempts_per_owner=limit)
    await api.add_destination(receiver.url, parallel=5)
    await api.add_destination(receiver.url, parallel=other, when="status.unsafe")
    for key in "abcdef":
        await api.submit(key)
    await started(receiver, most)
    await api.submit("g")
    assert len(receiver.requests) == most
    await finish(server, receiver, replies)
    assert len(receiver.requests) == 7


@on_sqlite
async def test_the_rate_holds_between_starts(server, api, receiver, replies):
    await api.add_destination(receiver.url, parallel=5, rate=0.5)
    for key in "abc":
        await api.submit(key)
    for count in (1, 2):
        await started(receiver, count)
        await api.submit()  # by its commit, the runner has looked again and set its timer
        server.clock.advance(2 * SECOND)
    first, second, third = await receiver.wait_for(3)
    assert (second.at - first.at, third.at - second.at, len(receiver.requests)) == (2 * SECOND, 2 * SECOND, 3)
    await api.patch("/api/destinations/1", {"rate": None})
    await finish(server, receiver, replies)


@on_sqlite
async def test_a_name_is_made_from_the_host_and_is_unique_in_its_form(server, api, receiver):
    names = [(await api.add_destination(f"{receiver.url}/{path}"))["name"] for path in "ab"]
    assert names == ["127.0.0.1", "127.0.0.1-2"]
    await api.patch("/api/destinations/1", {"name": "Repair desk"})
    assert (await api.send("PATCH", "/api/destinations/2", {"name": "repair DESK"})).status == 409
    receiver.reply = 404
    await api.submit()
    await server.until_idle()
    assert sum("Destination: Repair desk" in alert["text"] for alert in await api.items("/api/alerts")) == 1
