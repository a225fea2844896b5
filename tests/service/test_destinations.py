"""Adding, changing, testing and removing destinations."""

import asyncio
import base64

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from formrelay.base.clock import DAY, MINUTE, SECOND, as_datetime, iso
from formrelay.base.errors import BadContent
from formrelay.destinations.documents import split_numbers


async def change(api, destination, **fields):
    return await api.patch(f"/api/destinations/{destination['id']}", fields)


async def test_only_the_url_is_required(api, receiver):
    destination = await api.add_destination(receiver.url)
    assert destination.pop("secret").startswith("whsec_")
    assert destination == await api.get(f"/api/destinations/{destination['id']}")
    defaults = {"kind": "sender", "when": "", "format": "json", "data": "compact", "version": "latest", "timeout": 30}
    assert destination == destination | defaults | {"events": ["created", "modified", "deleted"], "rbr_link": False}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"when": "staus.unsafe"}, '"status"'),
        ({"only": ["nots"]}, 'Did you mean "note"'),
        ({"url": "http://10.1.2.3/hook"}, "--allow 10.1.2.3"),
        ({"fromat": "xml"}, 'Did you mean "format"'),
    ],
)
async def test_a_bad_destination_is_refused_with_the_way_out_and_nothing_is_stored(api, receiver, fields, words):
    reply = await api.send("POST", "/api/forms/visits/destinations", {"url": receiver.url} | fields)
    assert (reply.status, reply.headers["content-type"]) == (422, "application/problem+json")
    assert words in reply.detail
    assert (await api.items("/api/destinations"), await api.items("/api/queues")) == ([], [])


async def test_credentials_headers_and_placeholders_reach_the_receiver_and_secrets_do_not_come_back(api, receiver):
    url = f"http://us%C3%A9r:p%40ss@127.0.0.1:{receiver.port}/{{SurveyID}}/{{RespondentID}}?id={{SubmissionID}}"
    basic = await api.add_destination(url, headers={"X-Key": "héllo"})
    await api.add_destination(f"{receiver.url}/bearer", auth={"bearer": "t0ken"})
    assert (basic["auth"], basic["headers"]) == ({"username": "usér", "password": None}, {"X-Key": None})
    assert "@" not in basic["url"]
    await change(api, basic, auth=basic["auth"], headers=basic["headers"])

    visit = await api.submit()
    by_path = {request.path: request for request in await receiver.wait_for(2)}
    assert by_path["/1/1"].query == {"id": visit["id"]}
    assert by_path["/1/1"].headers["authorization"] == "Basic " + base64.b64encode("usér:p@ss".encode()).decode()
    assert (by_path["/1/1"].headers["x-key"], by_path["/bearer"].headers["authorization"]) == ("héllo", "Bearer t0ken")


@pytest.mark.only_on("sqlite")
async def test_an_empty_bearer_token_keeps_the_stored_one(api, receiver):
    await change(api, await api.add_destination(receiver.url, auth={"bearer": "t0ken"}), auth={"bearer": ""})
    await api.submit()
    assert (await receiver.wait_for(1))[0].headers["authorization"] == "Bearer t0ken"


def test_typed_waits_may_have_a_space_after_some_commas_only():
    assert split_numbers("10,60, 120", "retry") == ["10", "60", "120"]
    for text in ("0,5 10", "1,800, 10,60"):
        with pytest.raises(BadContent, match="two ways"):
            split_numbers(text, "retry")


async def test_a_change_applies_to_undelivered_deliveries_and_keeps_their_schedule(server, api, receiver):
    receiver.reply = 503
    destination = await api.add_destination(receiver.url)
    await api.submit(status="safe")
    await server.until_idle()
    await change(api, destination, format="xml", auth={"bearer": "new"}, when="status.safe", events=["created"])
    await server.advance(MINUTE - 1)
    assert len(receiver.requests) == 1
    await server.advance(1)
    first, second = receiver.requests
    assert (second.id, second.body[:5], second.headers["authorization"]) == (first.id, b"<?xml", "Bearer new")


async def test_with_a_new_url_the_backlog_joins_its_queue_in_order_with_a_fresh_schedule(server, api, receiver):
    receiver.reply = lambda request: 404 if request.summary[1] == "failed" else 503
    await api.publish(key="audits")
    moving = await api.add_destination(f"{receiver.url}/old")
    there = await api.add_destination(f"{receiver.url}/new", "audits")
    for key, form in (("failed", "visits"), ("a", "visits"), ("b", "visits"), ("there", "audits")):
        await api.submit(key, form)
    await server.until_idle()
    assert (await change(api, moving, url=f"{receiver.url}/new"))["queue"] == there["queue"]
    await api.submit("c")
    await api.post(f"/api/destinations/{moving['id']}/replay")

    receiver.reply = lambda request: 200 if request.summary[1] == "there" else 503
    await server.advance(MINUTE)
    assert (await api.get(f"/api/queues/{there['queue']}"))["next_attempt_at"] == iso(server.clock.now() + MINUTE)
    receiver.reply = 200
    await server.advance(MINUTE)
    assert [key for _, key, _ in receiver.summaries("/new")] == ["there", "there", "a", "a", "b", "c", "failed"]
    assert len(receiver.summaries("/old")) == 2


async def test_a_new_url_gets_nothing_until_the_attempt_under_way_has_ended(server, api, receiver):
    answer = asyncio.Event()

    async def slow_at_the_old_url(request):
        if request.path == "/old":
            await answer.wait()
        return 200

    receiver.reply = slow_at_the_old_url
    await api.publish(key="audits")
    await api.add_destination(f"{receiver.url}/witness", "audits")
    destination = await api.add_destination(f"{receiver.url}/old")
    await api.submit("a")
    await receiver.wait_for(1)
    await change(api, destination, url=f"{receiver.url}/between")
    await change(api, destination, url=f"{receiver.url}/new")
    await api.submit("b")
    await api.submit("w", "audits")
    assert [request.path for request in await receiver.wait_for(2)] == ["/old", "/witness"]
    answer.set()
    await server.until_idle()
    assert [(request.path, request.summary[1]) for request in receiver.requests[2:]] == [("/new", "a"), ("/new", "b")]


async def test_a_pause_carries_over_to_a_new_url_and_a_hold_does_not(server, api, receiver):
    receiver.reply = lambda request: 500 if request.path == "/held" else 200
    held = await api.add_destination(f"{receiver.url}/held", kind="trigger", retry=[])
    paused = await api.add_destination(f"{receiver.url}/paused")
    await api.post(f"/api/queues/{paused['queue']}/pause")
    await api.submit()
    await server.until_idle()
    await change(api, held, url=f"{receiver.url}/released")
    await change(api, paused, url=f"{receiver.url}/still-paused")
    await server.until_idle()
    assert [request.path for request in receiver.requests] == ["/held", "/released"]
    assert [(queue["state"], queue["pending"]) for queue in await api.items("/api/queues")] == [
        ("idle", 0),
        ("paused", 1),
    ]


async def test_removing_a_destination_discards_its_backlog_and_frees_its_queue(server, api, receiver):
    receiver.reply = lambda request: 503 if request.summary[1] == "stuck" else 200
    await api.publish(key="audits")
    leaving = await api.add_destination(receiver.url)
    await api.add_destination(receiver.url, "audits")
    await api.submit("stuck")
    await api.submit("behind", "audits")
    await server.until_idle()
    await api.delete(f"/api/destinations/{leaving['id']}")
    await server.until_idle()
    discarded, delivered = await api.items("/api/deliveries")
    assert (discarded["state"], delivered["state"]) == ("discarded", "delivered")
    assert (await api.send("GET", f"/api/destinations/{leaving['id']}")).status == 404
    assert (await api.send("POST", f"/api/deliveries/{discarded['id']}/replay")).status == 409


async def test_after_a_rotation_both_secrets_sign_for_24_hours(server, api, receiver):
    destination = await api.add_destination(receiver.url)
    new = (await api.post(f"/api/destinations/{destination['id']}/rotate-secret"))["secret"]
    for wait in (DAY - SECOND, SECOND):
        await server.advance(wait)
        await api.submit()
    await server.until_idle()

    def signed_by(secret, request):
        signature = Webhook(secret).sign(request.id, as_datetime(request.at), request.body.decode())
        return signature in request.headers["webhook-signature"].split()

    assert [(signed_by(new, each), signed_by(destination["secret"], each)) for each in receiver.requests] == [
        (True, True),
        (True, False),
    ]


async def test_a_test_send_goes_past_the_queue_once_and_returns_the_reply(server, api, receiver):
    receiver.reply = lambda request: web.Response(status=503, text="not now")
    destination = await api.add_destination(receiver.url, data="simple")
    await api.post(f"/api/queues/{destination['queue']}/pause")
    visit = await api.submit(note="real")
    path = f"/api/destinations/{destination['id']}/test"
    attempt = await api.post(path)
    await api.post(path, {"submission": visit["id"]})
    await server.advance(DAY)

    made_up, real = receiver.requests
    assert (attempt["status"], attempt["response"]) == (503, "not now")
    assert (made_up.headers["formrelay-test"], made_up.json["Respondent"]["RespondentID"]) == ("1", 0)
    assert (real.headers["formrelay-test"], real.json["Answers"]) == ("1", {"note": "real"})
    assert len(await api.items("/api/deliveries")) == 1
