"""Order, blocking, and what an owner can do to a queue."""

import asyncio
import logging

import pytest

from formrelay.base.clock import DAY, MINUTE, SECOND, iso
from formrelay.base.limits import Limits
from tests.support import misbehaving
from tests.support.misbehaving import RawReceiver


def keys(receiver, path=None):
    return [key for _, key, _ in receiver.summaries(path)]


async def test_submissions_that_race_arrive_in_the_order_in_which_they_were_accepted(api, receiver):
    await api.add_destination(receiver.url)
    await asyncio.gather(*(api.submit(note="x") for _ in range(60)))
    assert [request.json["Respondent"]["RespondentID"] for request in await receiver.wait_for(60)] == list(range(1, 61))


async def test_a_waiting_delivery_blocks_its_owners_other_forms_to_that_url_and_nothing_else(server, api, receiver):
    receiver.reply = lambda request: 503 if request.summary[1] == "first" else 200
    neighbour = await server.new_owner("neighbour@example.org")
    await neighbour.publish()
    await api.publish(key="audits")
    first = await api.add_destination(f"{receiver.url}/hook")
    await api.add_destination(f"{receiver.url}/hook", "audits")
    await api.add_destination(f"{receiver.url}/elsewhere", "audits")
    await neighbour.add_destination(f"{receiver.url}/hook")

    await api.submit("first")
    await server.until_idle()
    await api.submit("second", "audits")
    await neighbour.submit("neighbour's")
    await server.until_idle()
    assert (keys(receiver, "/hook"), keys(receiver, "/elsewhere")) == (["first", "neighbour's"], ["second"])
    assert await api.get(f"/api/queues/{first['queue']}") == {
        "id": first["queue"],
        "url": f"{receiver.url}/hook",
        "state": "waiting",
        "pending": 2,
        "failed": 0,
        "next_attempt_at": iso(server.clock.now() + MINUTE),
    }

    receiver.reply = 200
    await server.advance(MINUTE)
    assert keys(receiver, "/hook")[2:] == ["first", "second"]
    assert (await api.get(f"/api/queues/{first['queue']}"))["state"] == "idle"


async def test_a_delivery_that_is_given_up_is_logged_and_its_queue_moves_on(server, api, receiver, caplog):
    caplog.set_level(logging.INFO, "formrelay")
    receiver.reply = lambda request: 404 if request.summary[1] == "bad" else 200
    await api.add_destination(f"{receiver.url}/secret-path?secret-query", auth={"bearer": "secret-token"})
    await api.submit("bad", note="secret-answer")
    await api.submit("good", note="secret-answer")
    await server.until_idle()
    failed, delivered = await api.items("/api/deliveries")
    assert (failed["state"], delivered["state"]) == ("failed", "delivered")
    [error] = [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]
    assert f"{failed['id']} (created) to destination 1 at 127.0.0.1:{receiver.port}, attempt 1: 404" in error
    assert "secret-" not in caplog.text


async def test_a_delivery_that_cannot_be_built_fails_alone(server, api, receiver):
    await server.restart(limits=Limits(payload_bytes=2000))
    await api.add_destination(receiver.url, kind="sender")
    await api.submit("vast", note="x" * 3000)
    await api.submit("small", note="x")
    await server.until_idle()
    [failed] = await api.items("/api/deliveries", state="failed")
    assert "--max-payload-bytes" in (await api.get(f"/api/deliveries/{failed['id']}"))["attempts"][0]["error"]
    assert keys(receiver) == ["small"]


async def test_retry_makes_the_next_attempt_now_and_counts_it(server, api, receiver):
    receiver.reply = 503
    queue = (await api.add_destination(receiver.url))["queue"]
    await api.submit()
    await server.until_idle()
    await api.post(f"/api/queues/{queue}/retry")
    await server.until_idle()
    assert len(receiver.requests) == 2
    assert (await api.get(f"/api/queues/{queue}"))["next_attempt_at"] == iso(server.clock.now() + 5 * MINUTE)


async def test_a_pause_lasts_through_a_restart_and_resuming_gives_a_fresh_schedule(server, api, receiver):
    receiver.reply = 503
    queue = (await api.add_destination(receiver.url))["queue"]
    await api.submit("a")
    await server.advance(MINUTE)
    await api.post(f"/api/queues/{queue}/pause")
    await api.submit("b")
    await server.restart()
    await server.advance(DAY)
    assert (len(receiver.requests), (await api.get(f"/api/queues/{queue}"))["state"]) == (2, "paused")
    assert "Resume it" in (await api.send("POST", f"/api/queues/{queue}/retry")).detail

    await api.post(f"/api/queues/{queue}/resume")
    await server.until_idle()
    receiver.reply = 200
    await server.advance(MINUTE)
    assert keys(receiver) == ["a"] * 4 + ["b"]


async def test_discarding_the_delivery_that_waits_lets_the_queue_go_on(server, api, receiver):
    receiver.reply = lambda request: 503 if request.summary[1] == "stuck" else 200
    await api.add_destination(receiver.url)
    await api.submit("stuck")
    await api.submit("behind")
    await server.until_idle()
    await api.post(f"/api/deliveries/{receiver.requests[0].id}/discard")
    await server.until_idle()
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["discarded", "delivered"]
    assert (await api.send("POST", f"/api/deliveries/{receiver.requests[1].id}/discard")).status == 409


async def test_a_delivery_discarded_while_it_is_attempted_stays_discarded(server, api, receiver):
    async def discard_first(request):
        await api.post(f"/api/deliveries/{request.id}/discard")
        return 503

    receiver.reply = discard_first
    await api.add_destination(receiver.url)
    await api.submit()
    await server.advance(DAY)
    delivery = await api.get(f"/api/deliveries/{receiver.requests[0].id}")
    assert (delivery["state"], len(delivery["attempts"]), len(receiver.requests)) == ("discarded", 1, 1)


async def test_a_rate_spaces_the_attempts(server, api, receiver):
    await api.add_destination(receiver.url, rate=4)
    for _ in range(5):
        await api.submit()
    started = server.clock.now()
    for _ in range(8):
        await server.advance(SECOND // 8)
    assert [request.at - started for request in receiver.requests] == [0, 250, 500, 750, 1000]


async def test_a_rate_that_is_lifted_during_an_attempt_holds_back_no_other(server, api, receiver):
    async def lift_the_rate(request):
        await api.patch(f"/api/destinations/{destination['id']}", {"rate": None})
        return 200

    receiver.reply = lift_the_rate
    destination = await api.add_destination(receiver.url, rate=0.001)
    await api.submit("a")
    await server.until_idle()
    receiver.reply = 200
    await api.submit("b")
    await server.until_idle()
    assert keys(receiver) == ["a", "b"]


async def test_an_owner_with_all_slots_busy_takes_none_of_anothers(server, api, receiver):
    await server.restart(attempts_per_owner=2)
    neighbour = await server.new_owner("neighbour@example.org")
    await neighbour.publish()
    await neighbour.add_destination(receiver.url)
    async with RawReceiver(misbehaving.hang, misbehaving.hang, misbehaving.answer()) as slow:
        for number in range(3):
            await api.add_destination(f"{slow.url}/{number}")
        await api.submit()
        await slow.until(lambda: len(slow.requests) == 2)
        await neighbour.submit()
        await receiver.wait_for(1)
        assert len(slow.requests) == 2
        slow.writers[0].close()
        await slow.until(lambda: len(slow.requests) == 3)
    await server.until_idle()


async def test_a_busy_queue_gives_way_to_its_owners_others_when_slots_are_short(server, api, receiver):
    await server.restart(attempts_per_owner=1)
    queues = [(await api.add_destination(f"{receiver.url}/{name}"))["queue"] for name in "ab"]
    gate = asyncio.Event()

    async def when_open(request):
        await gate.wait()
        return 200

    receiver.reply = when_open
    for _ in range(3):
        await api.submit()
    assert [(await api.get(f"/api/queues/{queue}"))["pending"] for queue in queues] == [3, 3]
    gate.set()
    assert [request.path for request in await receiver.wait_for(6)] == ["/a", "/b"] * 3


@pytest.mark.parametrize(
    ("behaviour", "state"),
    [
        ("hang", "pending"),
        ("drip_head", "pending"),
        ("reset", "pending"),
        ("nonsense", "pending"),
        ("drip_body", "delivered"),
        ("endless", "delivered"),
        ("compressed_huge", "delivered"),
    ],
)
async def test_a_misbehaving_receiver_does_not_delay_a_healthy_queue(server, api, receiver, behaviour, state):
    await api.publish(key="other")
    await api.add_destination(receiver.url, "other")
    async with RawReceiver(getattr(misbehaving, behaviour)) as bad:
        # Longer than the test may last, so the healthy queue cannot have waited for it.
        destination = await api.add_destination(bad.url, timeout=300)
        await api.submit()
        await bad.until(lambda: bad.requests)
        for number in range(5):
            await api.submit(str(number), "other")
        await receiver.wait_for(5)
        if behaviour in ("hang", "drip_head", "drip_body"):
            assert (await api.get(f"/api/queues/{destination['queue']}"))["state"] == "sending"
            bad.writers[0].close()
        await server.until_idle()
    assert keys(receiver) == list("01234")
    assert [each["state"] for each in await api.items("/api/deliveries", destination=destination["id"])] == [state]


async def test_an_attempt_that_outlasts_its_timeout_is_recorded_and_retried(server, api):
    async with RawReceiver(misbehaving.hang) as bad:
        await api.add_destination(bad.url, timeout=0.05)
        await api.submit()
        await server.until_idle()
    [listed] = await api.items("/api/deliveries")
    [attempt] = (await api.get(f"/api/deliveries/{listed['id']}"))["attempts"]
    assert (attempt["status"], listed["next_attempt_at"]) == (None, iso(server.clock.now() + MINUTE))
    assert "0.05" in attempt["error"]


async def test_a_clean_stop_lets_the_attempt_finish_and_starts_no_other(server, api, receiver):
    answer = asyncio.Event()

    async def when_told(request):
        await answer.wait()
        return 200

    receiver.reply = when_told
    await api.add_destination(receiver.url)
    await api.submit("a")
    await api.submit("b")
    await receiver.wait_for(1)
    stopping = asyncio.create_task(server.stop())
    while not server.service.background.stopping:
        await asyncio.sleep(0)
    answer.set()
    await stopping
    assert keys(receiver) == ["a"]
    await server.start()
    assert keys(receiver) == ["a", "b"]


async def test_finished_deliveries_go_after_30_days_and_failed_ones_stay(server, api, receiver):
    receiver.reply = lambda request: 404 if request.summary[1] == "bad" else 200
    await api.add_destination(receiver.url)
    good = await api.submit("good")
    await api.submit("bad")
    await server.advance(30 * DAY - SECOND)
    assert len(await api.items("/api/deliveries")) == 2
    await server.advance(DAY)
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["failed"]
    await api.edit(good, note="later")
    assert (await receiver.wait_for(3))[-1].summary == ("modified", "good", 2)
