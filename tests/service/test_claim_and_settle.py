"""The queue's two operations work on sets."""

from formrelay.delivery.claiming import Ask, claim
from formrelay.delivery.settling import Attempted, settle
from formrelay.destinations.retries import Result
from formrelay.destinations.types.sender import Sender


async def test_a_set_is_claimed_in_order_for_one_destination_and_each_result_is_settled(
    server, api, receiver, monkeypatch
):
    monkeypatch.setattr(Sender, "batch_size", 9)
    await api.add_destination(receiver.url)
    await api.publish(key="other")
    await api.add_destination(receiver.url, "other")
    await api.post("/api/queues/1/pause")
    for form in ("visits", "visits", "visits", "other", "visits"):
        await api.submit(form=form)
    await server.service.background.stop(1)  # so that no runner claims them
    await api.post("/api/queues/1/resume")
    database, now = server.service.store.database, server.clock.now()

    async def claimed(room):
        return (await database.write(1, lambda tx: claim(tx, [Ask(1, room)], now)))[1].batches

    assert await claimed(0) == []
    [batch] = await claimed(9)
    assert [each.respondent_id for each in batch.deliveries] == [1, 2, 3]
    ended = Attempted(batch, [Result("delivered", 200), Result("permanent", 404), Result("retry", 503)], now, now)
    decisions = await database.write(1, lambda tx: settle(tx, [ended]))
    assert [each.action for each in decisions.values()] == ["deliver", "fail", "retry"]
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["delivered", "failed", *["pending"] * 3]
    assert await claimed(9) == []
