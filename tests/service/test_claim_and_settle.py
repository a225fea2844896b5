"""The queue's two operations work on sets, although a runner takes one delivery at a time."""

from formrelay.delivery.queue import Attempted, claim, settle
from formrelay.destinations.retries import Result


async def test_a_set_is_claimed_in_order_for_one_destination_and_each_result_is_settled(server, api, receiver):
    await api.add_destination(receiver.url)
    await api.publish(key="other")
    await api.add_destination(receiver.url, "other")
    await api.post("/api/queues/1/pause")
    for form in ("visits", "visits", "visits", "other", "visits"):
        await api.submit(form=form)
    await server.service.background.stop(1)  # so that no runner claims them
    await api.post("/api/queues/1/resume")
    database, now = server.service.store.database, server.clock.now()

    async def claimed(limit):
        return await database.write(1, lambda tx: claim(tx, 1, now, limit))

    assert [[each.delivery.respondent_id for each in await claimed(limit)] for limit in (0, 2, 9)] == [
        [],
        [1, 2],
        [1, 2, 3],
    ]
    results = [Result("delivered", 200), Result("permanent", 404), Result("retry", 503)]
    ended = [Attempted(each, result, now, now) for each, result in zip(await claimed(9), results, strict=True)]
    assert [each.action for each in await database.write(1, lambda tx: settle(tx, ended))] == [
        "deliver",
        "fail",
        "retry",
    ]
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["delivered", "failed", *["pending"] * 3]
    assert await claimed(9) == []
