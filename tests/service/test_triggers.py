"""The GET notification, its hold, and the API that its receiver reads."""

import base64

import pytest
from standardwebhooks import Webhook

from formrelay.base.clock import DAY, iso_seconds


async def test_a_trigger_adds_its_parameters_to_the_urls_own_and_signs_the_whole_query(server, api, receiver):
    destination = await api.add_destination(f"{receiver.url}/n/{{SurveyID}}?site=Thiès 2&a=%2F", kind="trigger")
    document = {"key": "a&b=c #+é", "by": "tablet 7", "submitted_at": "2026-03-02T11:15:00+03:00", "answers": {}}
    visit = await api.post("/api/forms/visits/submissions", document)
    await api.patch(f"/api/submissions/{visit['id']}", {"completed": False, "by": "the office"})
    created, modified = await receiver.wait_for(2)

    shared = {"site": "Thiès 2", "a": "/", "submissionid": visit["id"], "surveyid": "1", "externalid": "visits"}
    shared["customid"] = "a&b=c #+é"
    assert created.query == shared | {
        "event": "created",
        "revision": "1",
        "createdon": "2026-03-02T08:15:00Z",
        "createdby": "tablet 7",
    }
    assert modified.query == shared | {
        "event": "modified",
        "revision": "2",
        "modifiedon": iso_seconds(server.clock.now()),
        "modifiedby": "the office",
    }
    assert (created.method, created.path, created.body) == ("GET", "/n/1", b"")
    Webhook(destination["secret"]).verify(created.raw_query, dict(created.headers), json_parse=False)


async def test_the_receiver_reads_the_submission_with_a_read_token_as_bearer_or_basic(api, receiver):
    reader = await api.new_token("read")
    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{reader.token}".encode()).decode()}
    await api.add_destination(receiver.url, kind="trigger")
    await api.submit(note="hello")
    [request] = await receiver.wait_for(1)
    path = f"/api/submissions/{request.query['submissionid']}?revision={request.query['revision']}"
    assert (await reader.send("GET", path)).json["answers"] == {"note": "hello"}
    assert (await api.using(None).send("GET", path, headers=basic)).json["answers"] == {"note": "hello"}


@pytest.mark.parametrize(
    ("action", "expected"),
    [("queues/{queue}/resume", "abc"), ("queues/{queue}/retry", "abc"), ("deliveries/{id}/discard", "bc")],
)
async def test_a_held_queue_sends_nothing_until_its_owner_acts_and_then_goes_on_in_order(
    server, api, receiver, action, expected
):
    receiver.reply = 500
    await api.add_destination(receiver.url, kind="trigger", retry=[0])
    await api.submit("a")
    await api.submit("b")
    await server.until_idle()
    receiver.reply = 200
    await api.submit("c")
    await server.restart()
    await server.advance(DAY)
    pending = await api.items("/api/deliveries", state="pending")
    assert (len(receiver.requests), [each["next_attempt_at"] for each in pending]) == (2, [None] * 3)

    await api.post(f"/api/{action.format(**pending[0])}")
    await server.until_idle()
    assert "".join(key for _, key, _ in receiver.summaries()[2:]) == expected
