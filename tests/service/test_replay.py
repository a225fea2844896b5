"""The error queue, and replays that never send old data."""

import pytest

from formrelay.base.clock import DAY, MINUTE, iso


@pytest.fixture
async def destination(api, receiver):
    receiver.reply = 404
    return await api.add_destination(receiver.url, when="status.unsafe")


async def fix(server, receiver):
    await server.until_idle()
    failed = receiver.requests[:]
    receiver.requests.clear()
    receiver.reply = 200
    return failed


async def test_a_failed_delivery_joins_the_end_with_its_id_and_history_and_a_fresh_schedule(
    server, api, receiver, destination
):
    await api.submit("old", status="unsafe")
    [failed] = await fix(server, receiver)
    await api.post(f"/api/queues/{destination['queue']}/pause")
    await api.submit("new", status="unsafe")
    await api.post(f"/api/deliveries/{failed.id}/replay")
    assert (await api.send("POST", f"/api/deliveries/{failed.id}/replay")).status == 409
    receiver.reply = lambda request: 503 if request.id == failed.id else 200
    await api.post(f"/api/queues/{destination['queue']}/resume")
    await server.until_idle()

    assert [key for _, key, _ in receiver.summaries()] == ["new", "old"]
    assert receiver.requests[1].body == failed.body
    delivery = await api.get(f"/api/deliveries/{failed.id}")
    assert [attempt["status"] for attempt in delivery["attempts"]] == [404, 503]
    assert delivery["next_attempt_at"] == iso(server.clock.now() + MINUTE)


@pytest.mark.parametrize("route", ["queues/{queue}", "destinations/{id}"])
async def test_replaying_all_sends_the_newest_state_once_for_each_submission(server, api, receiver, destination, route):
    visits = {key: await api.submit(key, status="unsafe") for key in ("edited", "plain", "dropped", "erased")}
    await api.edit(visits["edited"], note="1")
    await api.edit(visits["edited"], note="2")
    await api.edit(visits["dropped"], status="safe")
    await server.until_idle()
    await api.delete(f"/api/submissions/{visits['erased']['id']}")
    old_ids = {request.id for request in await fix(server, receiver)}

    assert await api.post(f"/api/{route.format(**destination)}/replay") == {"queued": 4}
    await server.until_idle()
    assert [(*request.summary, request.id in old_ids) for request in receiver.requests] == [
        ("created", "edited", 3, False),
        ("created", "plain", 1, True),
        ("deleted", "dropped", 2, False),
        ("deleted", "erased", 2, True),
    ]
    assert await api.items("/api/deliveries", state="failed") == []


async def test_a_failed_edit_that_was_overtaken_is_not_sent_even_after_the_later_one_has_expired(
    server, api, receiver, destination
):
    receiver.reply = lambda request: 404 if request.summary[2] == 2 else 200
    visit = await api.submit("v", status="unsafe")
    await api.edit(visit, note="1")
    await api.edit(visit, note="2")
    await server.advance(40 * DAY)
    _, failed, _ = await fix(server, receiver)
    await api.post(f"/api/deliveries/{failed.id}/replay")
    await server.until_idle()
    assert receiver.summaries() == [("modified", "v", 3)]
    assert (await api.get(f"/api/deliveries/{failed.id}"))["state"] == "discarded"


async def test_a_failed_delivery_does_not_bring_back_what_a_backfill_withdrew_at_the_same_revision(
    server, api, receiver, destination
):
    await api.submit("v", status="unsafe")
    [failed] = await fix(server, receiver)
    await api.patch(f"/api/destinations/{destination['id']}", {"when": "status.safe"})
    await api.post(f"/api/destinations/{destination['id']}/backfill")
    await api.post(f"/api/deliveries/{failed.id}/replay")
    await server.until_idle()
    assert receiver.summaries() == [("deleted", "v", 1)] * 2


async def test_replaying_a_delivered_or_discarded_delivery_sends_the_newest_state_under_a_new_id(
    server, api, receiver, destination
):
    await api.submit("discarded", status="unsafe")
    [discarded] = await fix(server, receiver)
    assert await api.post(f"/api/queues/{destination['queue']}/discard-failed") == {"discarded": 1}
    await api.edit(await api.submit("delivered", status="unsafe"), note="x")
    delivered, _ = await fix(server, receiver)

    for request in (discarded, delivered):
        await api.post(f"/api/deliveries/{request.id}/replay")
    await server.until_idle()
    assert receiver.summaries() == [("created", "discarded", 1), ("modified", "delivered", 2)]
    assert not {discarded.id, delivered.id} & {request.id for request in receiver.requests}
    assert (await api.get(f"/api/deliveries/{delivered.id}"))["state"] == "delivered"


async def test_a_destinations_replay_leaves_the_others_in_its_queue_alone(server, api, receiver, destination):
    other = await api.add_destination(receiver.url)
    await api.submit(status="unsafe")
    await fix(server, receiver)
    assert await api.post(f"/api/destinations/{destination['id']}/replay") == {"queued": 1}
    assert [each["destination"] for each in await api.items("/api/deliveries", state="failed")] == [other["id"]]
