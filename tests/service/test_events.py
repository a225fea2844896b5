"""Which event each destination gets, from edits, deletions and backfills."""

import pytest

from formrelay.base.clock import HOUR, MINUTE, iso, iso_seconds


async def test_a_destination_follows_a_submission_into_and_out_of_its_condition(server, api, receiver):
    await api.add_destination(receiver.url, when="status.unsafe")
    visit = await api.submit("v", status="safe")
    for answers in ({"status": "unsafe"}, {"note": "x"}, {"status": "safe"}, {"note": "y"}, {"status": "unsafe"}):
        await api.edit(visit, **answers)
    await server.until_idle()
    await api.delete(f"/api/submissions/{visit['id']}")
    await server.until_idle()
    assert [(event, revision) for event, _, revision in receiver.summaries()] == [
        ("created", 2),
        ("modified", 3),
        ("deleted", 4),
        ("created", 6),
        ("deleted", 7),
    ]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (["created"], [("created", 1), ("created", 4)]),
        (["modified"], [("modified", 2), ("modified", 4)]),
        (["deleted"], [("deleted", 3)]),
        (["created", "deleted"], [("created", 1), ("deleted", 3), ("created", 4)]),
    ],
)
async def test_an_event_that_is_not_taken_is_remembered_but_not_sent(server, api, receiver, events, expected):
    await api.add_destination(receiver.url, when="status.unsafe", events=events)
    visit = await api.submit("v", status="unsafe")
    for answers in ({"note": "x"}, {"status": "safe"}, {"status": "unsafe"}):
        await api.edit(visit, **answers)
    await server.until_idle()
    assert [(event, revision) for event, _, revision in receiver.summaries()] == expected


async def test_a_retry_carries_the_same_bytes_whatever_was_edited_since(server, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url, data="simple")
    visit = await api.submit("v", note="first")
    await server.until_idle()
    await api.patch(f"/api/submissions/{visit['id']}", {"answers": {"note": "second"}, "by": "the office"})
    await api.publish(name="Renamed")
    receiver.reply = 200
    await server.advance(MINUTE)
    first, again, modified = receiver.requests
    assert (again.body, again.id) == (first.body, first.id)
    assert modified.json["Answers"] == {"note": "second"}
    respondent = modified.json["Respondent"]
    assert (respondent["ModifiedBy"], respondent["ModifiedDateTime"]) == ("the office", iso_seconds(first.at))


async def test_a_deleted_event_holds_no_answers_and_keeps_its_bytes_when_the_submission_is_erased(
    server, api, receiver
):
    await api.publish(label="{note}")
    await api.add_destination(receiver.url, when="status.unsafe", rbr_link=True)
    visit = await api.post(
        "/api/forms/visits/submissions", {"by": "tablet", "answers": {"status": "unsafe", "note": "n"}}
    )
    await server.until_idle()
    receiver.reply = 503
    await api.edit(visit, status="safe")
    await server.until_idle()
    await api.delete(f"/api/submissions/{visit['id']}")
    receiver.reply = 200
    await server.advance(MINUTE)
    _, first, again = receiver.requests
    assert again.body == first.body
    respondent = again.json["Respondent"]
    assert (again.json["Response"], respondent["ResponseLabel"], respondent["SubmittedBy"]) == ([], "", None)
    assert "rbrLink" not in respondent


async def backfill(api, destination, **options):
    return (await api.post(f"/api/destinations/{destination['id']}/backfill", options))["queued"]


async def test_a_backfill_queues_only_the_difference(server, api, receiver):
    for key, status in (("a", "unsafe"), ("b", "safe"), ("c", "unsafe"), ("gone", "unsafe")):
        last = await api.submit(key, status=status)
    await api.delete(f"/api/submissions/{last['id']}")
    destination = await api.add_destination(receiver.url, when="status.unsafe")
    assert await backfill(api, destination, dry_run=True) == 2
    assert await api.items("/api/deliveries") == []
    assert [await backfill(api, destination), await backfill(api, destination)] == [2, 0]

    await api.patch(f"/api/destinations/{destination['id']}", {"when": "status.safe"})
    assert [await backfill(api, destination), await backfill(api, destination, all=True)] == [3, 1]
    await server.until_idle()
    assert [(event, key) for event, key, _ in receiver.summaries()] == [
        ("created", "a"),
        ("created", "c"),
        ("deleted", "a"),
        ("created", "b"),
        ("deleted", "c"),
        ("created", "b"),
    ]


async def test_a_backfill_starts_at_a_time_of_submission(server, api, receiver):
    now = server.clock.now()
    for key, moment in (("at", now - HOUR), ("before", now - HOUR - 1), ("after", now)):
        await api.post("/api/forms/visits/submissions", {"key": key, "answers": {}, "submitted_at": iso(moment)})
    assert await backfill(api, await api.add_destination(receiver.url), since=iso(now - HOUR)) == 2
    assert [request.summary[1] for request in await receiver.wait_for(2)] == ["at", "after"]


async def test_a_backfill_of_many_transactions_keeps_the_order(api, receiver):
    for _ in range(300):
        await api.submit()
    assert await backfill(api, await api.add_destination(receiver.url)) == 300
    assert [request.json["Respondent"]["RespondentID"] for request in await receiver.wait_for(300)] == list(
        range(1, 301)
    )
