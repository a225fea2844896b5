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
    assert shown.html.xpath("//*[@id='needs-action']//button/text()") == ["Catch up"] * 2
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
    await console.post("/queues", {"do": "catch-up", "chosen": 1})
    await server.until_idle()
    assert await states(api) == ["delivered"] * 2


async def test_queues_are_paused_and_resumed_in_bulk(server, console, api, receiver):
    receiver.reply = 404
    for path in ("/a", "/b"):
        await api.add_destination(receiver.url + path)
    both = {"chosen": [1, 2], "back": "/queues"}
    assert "Paused 2 queues" in (await console.post("/queues", both | {"do": "pause"})).text
    await api.submit()
    assert await states(api) == ["pending"] * 2
    await console.post("/queues", both | {"do": "resume"})
    await server.until_idle()
    asked = await console.post("/queues", {"do": "discard", "chosen": 2})
    assert await states(api) == ["failed"] * 2
    await console.confirm(asked)
    receiver.reply = 200
    assert "Queued 1 failed delivery again" in (await console.post("/queues", both | {"do": "catch-up"})).text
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


@pytest.mark.parametrize("kind", ["sender", "trigger"])
async def test_the_overview_shows_a_queue_from_its_first_failure_with_the_cause_and_the_button(
    server, console, api, receiver, kind
):
    receiver.reply = 503
    await api.add_destination(receiver.url, kind=kind)
    await api.submit()
    await server.until_idle()
    shown = await console.get("/")
    assert "Answered 503 Service Unavailable" in shown.text and not shown.html.xpath("//*[@id='all-well']")
    receiver.reply = 200
    await console.post("/queues", dict(shown.html.xpath("//*[@id='needs-action']//form")[0].form_values()))
    await server.until_idle()
    assert await states(api) == ["delivered"] and (await console.get("/")).html.xpath("//*[@id='all-well']")


async def test_a_form_shows_only_its_own_failures_on_a_shared_url(server, console, api, receiver):
    receiver.reply = 404
    await api.publish(key="other")
    for form in ("visits", "other"):
        await api.add_destination(receiver.url, form)
    await api.submit(form="other")
    await server.until_idle()
    for number, has_failed in ((1, False), (2, True)):
        assert ("1 failed" in (await console.get(f"/forms/{number}/destinations")).text) == has_failed
        assert ("1 delivery has failed" in (await console.get(f"/destinations/{number}")).text) == has_failed


async def test_a_replay_leads_to_the_delivery_that_it_queued_or_says_that_there_is_none(server, console, api, receiver):
    receiver.reply = lambda request: 404 if request.summary[2] == 1 else 200
    await api.add_destination(receiver.url)
    await api.edit(await api.submit(), note="newer")
    await server.until_idle()
    old = f"/deliveries/{receiver.requests[0].id}"
    replay = {"do": "replay", "chosen": receiver.requests[0].id, "back": old}
    shown = await console.post("/deliveries", replay)
    await server.until_idle()
    assert shown.path == f"/deliveries/{receiver.requests[2].id}" and "this new delivery" in shown.text
    assert shown.path in (await console.get(old)).html.xpath("//*[@id='state']//a/@href")
    await api.patch("/api/destinations/1", {"events": ["deleted"]})
    assert "Nothing was queued." in (await console.post("/deliveries", replay)).text
