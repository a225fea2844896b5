import pytest

from formrelay.base.clock import HOUR, MINUTE
from formrelay.store.queries.activity import Period
from formrelay.web.console.chart import HEIGHT, draw


async def states(api):
    return [delivery["state"] for delivery in await api.items("/api/deliveries")]


@pytest.mark.only_on("sqlite", "postgres")
async def test_the_overview_puts_trouble_first_and_counts_what_happened(server, console, api, receiver):
    receiver.reply = lambda request: {"/good": 200, "/gone": 404, "/down": 503}[request.path]
    for path in ("/good", "/gone", "/down"):
        await api.add_destination(receiver.url + path)
    await api.submit()
    await api.submit()
    for minutes in (1, 5, 25):
        await server.advance(minutes * MINUTE)
    shown = await console.get("/")
    assert shown.html.xpath("//*[@id='needs-action']//button/text()") == ["Retry now", "Replay"]
    assert "Oldest pending 31 minutes" in shown.text
    assert shown.html.xpath("//svg/@aria-label") == ["2 delivered and 2 failed in the last 24 hours"]
    await server.advance(HOUR)
    shown = await console.get("/?span=hour")
    assert shown.html.xpath("//svg/@aria-label") == ["0 delivered and 0 failed in the last hour"]


def test_one_failure_among_thousands_is_still_drawn():
    chart = draw([Period(0, 0, 0), Period(1, 5000, 1)])
    assert chart.top == 6000
    assert [(bar.delivered_height, bar.failed_height) for bar in chart.bars] == [(0, 0), (round(HEIGHT * 5 / 6, 1), 2)]


async def test_a_waiting_queue_says_what_blocks_it_and_until_when(server, console, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.submit()
    await api.submit()
    await server.until_idle()
    text = (await console.get("/queues/1")).text
    assert "The next is in 1 minute" in text and "Answered 503 Service Unavailable" in text
    assert "Submission 1 created is first in the queue, after 1 attempt, with 1 behind it" in text
    receiver.reply = 200
    await console.post("/queues", {"do": "retry", "chosen": 1})
    await server.until_idle()
    assert await states(api) == ["delivered"] * 2


async def test_queues_are_paused_and_resumed_in_bulk(server, console, api, receiver):
    receiver.reply = 404
    for path in ("/a", "/b"):
        await api.add_destination(receiver.url + path)
    both = {"chosen": [1, 2], "back": "/queues"}
    assert "Paused 2 queues" in (await console.post("/queues", both | {"do": "pause"})).text
    await api.submit()
    assert "until it is resumed" in (await console.post("/queues", both | {"do": "retry"})).text
    assert await states(api) == ["pending"] * 2
    await console.post("/queues", both | {"do": "resume"})
    await server.until_idle()
    asked = await console.post("/queues", {"do": "discard", "chosen": 2})
    assert await states(api) == ["failed"] * 2
    await console.confirm(asked)
    receiver.reply = 200
    assert "Queued 1 delivery again" in (await console.post("/queues", both | {"do": "replay"})).text
    await server.until_idle()
    assert await states(api) == ["delivered", "discarded"]


async def test_a_bulk_replay_sends_each_submission_once_and_oldest_first(server, console, api, receiver):
    receiver.reply = 404
    await api.add_destination(receiver.url)
    await api.edit(await api.submit("a"), note="edited")
    await api.submit("b")
    await server.until_idle()
    receiver.reply, receiver.requests = 200, []
    selected = (await console.get("/deliveries?state=failed")).html.xpath("//input[@name='chosen']/@value")
    assert len(selected) == 3
    await console.post("/deliveries", {"do": "replay", "chosen": selected})
    await server.until_idle()
    assert receiver.summaries() == [("created", "a", 2), ("created", "b", 1)]


@pytest.mark.only_on("sqlite", "postgres")
async def test_discarding_several_sends_none_of_them(server, console, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    for key in "abcd":
        await api.submit(key)
    await server.until_idle()
    receiver.reply, receiver.requests = 200, []
    in_order = (await console.get("/queues/1?state=pending")).html.xpath("//td/input[@name='chosen']/@value")
    await console.confirm(await console.post("/deliveries", {"do": "discard", "chosen": in_order[:3]}))
    await server.until_idle()
    assert receiver.summaries() == [("created", "d", 1)]


async def test_a_delivery_of_a_deleted_submission_shows_no_answers(server, console, api, receiver):
    await api.add_destination(receiver.url)
    submission = await api.submit(note="personal")
    await server.until_idle()
    assert "personal" in (await console.get(f"/deliveries/{receiver.requests[0].id}")).text
    await api.delete(f"/api/submissions/{submission['id']}")
    for request in await receiver.wait_for(2):
        shown = await console.get(f"/deliveries/{request.id}")
        assert shown.status == 200 and "personal" not in shown.body
