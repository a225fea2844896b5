"""What each receiver really has: the counts, the backfill that follows from them, and a backlog under new settings."""

import asyncio

import pytest

from formrelay.base.clock import HOUR, MINUTE, SECOND
from formrelay.delivery import enqueue
from formrelay.store.backup import back_up, restore
from tests.support.receiver import DocumentedCopy
from tests.support.server import Server

DESTINATION = "/api/destinations/1"
on_sqlite = pytest.mark.only_on("sqlite")


async def counts(server, api, path=DESTINATION):
    await server.until_idle()
    shown = await api.get(path)
    return {name: shown[name] for name in ("in_step", "waiting", "out_of_step", "skipped", "unchecked") if shown[name]}


async def backfill(server, api, receiver):
    """What a backfill sends, after checking that its dry run counts the same and that a second one sends nothing."""
    await server.until_idle()
    receiver.reply, before = 200, len(receiver.requests)
    dry = await api.post(f"{DESTINATION}/backfill", {"dry_run": True})
    assert (await api.post(f"{DESTINATION}/backfill"))["queued"] == dry["queued"]
    assert "out_of_step" not in await counts(server, api)
    sent = receiver.summaries()[before:]
    assert dry["events"] == {event: [each[0] for each in sent].count(event) for event in dry["events"]}
    assert await api.post(f"{DESTINATION}/backfill") == {"queued": 0}
    return sent


@pytest.mark.parametrize("discarded", [False, True])
async def test_what_failed_or_was_discarded_is_out_of_step_and_sent_again(server, api, receiver, discarded):
    await api.add_destination(receiver.url)
    _, edited, deleted = [await api.submit(key) for key in ("fine", "edited", "deleted")]
    assert await counts(server, api) == {"in_step": 3}
    receiver.reply = 404
    await api.submit("new")
    await api.edit(edited, note="x")
    await api.delete(f"/api/submissions/{deleted['id']}")
    assert await counts(server, api) == {"in_step": 1, "out_of_step": 3}
    if discarded:
        await api.post("/api/queues/1/discard-failed")
    assert await backfill(server, api, receiver) == [
        ("modified", "edited", 2),
        ("deleted", "deleted", 2),
        ("created", "new", 1),
    ]
    assert (await counts(server, api), await api.items("/api/deliveries", state="failed")) == ({"in_step": 3}, [])


@on_sqlite
async def test_what_is_pending_is_waiting_and_not_queued_twice(server, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.edit(await api.submit(), note="x")
    await api.submit()
    assert await counts(server, api) == {"waiting": 2}
    assert await api.post(f"{DESTINATION}/backfill") == {"queued": 0}


@on_sqlite
async def test_a_submission_whose_edit_is_discarded_waits_for_its_first_delivery(server, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.edit(await api.submit(), note="x")
    [edit] = [each for each in await api.items("/api/deliveries") if each["event"] == "modified"]
    await api.post(f"/api/deliveries/{edit['id']}/discard")
    assert await counts(server, api) == {"waiting": 1}
    receiver.reply = 200
    await server.advance(HOUR)
    assert await counts(server, api) == {"out_of_step": 1}


@on_sqlite
async def test_what_came_while_an_event_was_off_is_sent_once_it_is_on(server, api, receiver):
    await api.add_destination(receiver.url, events=["modified", "deleted"])
    await api.submit("a")
    assert (await counts(server, api), await backfill(server, api, receiver)) == ({"skipped": 1}, [])
    await api.patch(DESTINATION, {"events": None})
    assert await counts(server, api) == {"out_of_step": 1}
    assert await backfill(server, api, receiver) == [("created", "a", 1)]


@on_sqlite
@pytest.mark.parametrize(
    ("change", "confirmed"),
    [
        ({"url": "/new"}, False),
        ({"only": ["status"]}, False),
        ({"data": "simple"}, False),
        ({"timeout": 5, "auth": {"bearer": "b"}}, True),
    ],
)
async def test_after_a_change_of_url_or_payload_nothing_is_confirmed(server, api, receiver, change, confirmed):
    await api.add_destination(receiver.url)
    await api.submit("a", note="private")
    await server.until_idle()
    await api.patch(DESTINATION, change | {"url": receiver.url + change.get("url", "")})
    assert await counts(server, api) == {"in_step" if confirmed else "out_of_step": 1}
    assert await backfill(server, api, receiver) == ([] if confirmed else [("created", "a", 1)])


async def test_a_backlog_obeys_a_narrower_condition(server, api, receiver):
    await api.add_destination(receiver.url)
    held = await api.submit("held", status="unsafe")
    await server.until_idle()
    await api.post("/api/queues/1/pause")
    await api.edit(held, status="safe")
    excluded = await api.submit("excluded", status="safe")
    await api.edit(await api.submit("late", status="safe"), status="unsafe")
    await api.submit("kept", status="unsafe")
    await api.patch(DESTINATION, {"when": "status.unsafe"})
    await api.post("/api/queues/1/resume")
    await api.edit(excluded, note="still excluded")
    assert await counts(server, api) == {"in_step": 2}
    assert receiver.summaries()[1:] == [("created", "kept", 1), ("deleted", "held", 2), ("created", "late", 2)]


@on_sqlite
async def test_a_backlog_and_the_error_queue_obey_fewer_events_even_before_they_are_counted(server, api, receiver):
    await api.add_destination(receiver.url)
    visit = await api.submit("a")
    await server.until_idle()
    receiver.reply = 404
    await api.edit(visit, note="failed")
    await server.until_idle()
    await api.post("/api/queues/1/pause")
    await api.edit(visit, note="pending")
    await api.submit("b")
    relay, receiver.reply = server.service.relay, 200
    await relay.destinations.change(await relay.tokens.authenticate(api.token), 1, {"events": ["created"]})
    await api.post("/api/queues/1/resume")
    await server.until_idle()
    await api.post("/api/queues/1/catch-up")
    assert await counts(server, api) == {"in_step": 1, "skipped": 1}
    assert receiver.summaries()[2:] == [("created", "b", 1)]


@pytest.mark.parametrize("change", [{"when": "status.unsafe"}, {"only": ["status"]}])
async def test_a_request_that_timed_out_cannot_undo_what_was_sent_after_it(server, api, receiver, change):
    copy, released = DocumentedCopy(), asyncio.Event()

    async def reply(request):
        if request is receiver.requests[0]:
            await released.wait()
        return 200

    receiver.reply = reply
    await api.add_destination(receiver.url, data="simple", timeout=0.2)
    await api.submit("a", status="safe", note="private")
    await server.until_idle()
    await api.add_destination(receiver.url + "/other")
    await api.post("/api/destinations/2/backfill")
    await api.patch(DESTINATION, change | {"timeout": None})
    await api.post(f"{DESTINATION}/backfill")
    await server.advance(MINUTE)
    released.set()
    late, *others = (each for each in receiver.requests if each.path == "/")
    for request in (*others, late):
        copy.apply(request)
    assert copy.answers() == ({"a": {"status": "safe"}} if "only" in change else {})
    assert await counts(server, api, "/api/destinations/2") == {"in_step": 1}


async def test_revisions_only_rise_after_a_restore_and_one_backfill_makes_the_copy_true(
    server, api, receiver, storage, new_storage, tmp_path
):
    await api.add_destination(receiver.url, data="simple", when="status.unsafe")
    visits = {
        key: await api.submit(key, status="safe" if key == "entered" else "unsafe")
        for key in ("edited", "deleted", "left", "entered")
    }
    await server.until_idle()
    await back_up(storage, tmp_path / "backup")
    for note in "12":
        for visit in visits.values():
            await api.edit(visit, status="unsafe", note=note)
    await server.until_idle()
    await restore(target := new_storage(), tmp_path / "backup")
    async with Server(target) as restored:
        api = restored.api(api.token)
        assert await counts(restored, api) == {"out_of_step": 4}
        number = (await api.edit(visits["edited"], note="3"))["revision"]
        await api.delete(f"/api/submissions/{visits['deleted']['id']}")
        assert [event for event, _, _ in await backfill(restored, api, receiver)] == ["created", "deleted"]
        history = await api.items(f"/api/submissions/{visits['edited']['id']}/revisions")
        assert [each["revision"] for each in history] == [1, number]
        assert (await api.send("GET", f"/api/submissions/{visits['edited']['id']}?revision=2")).status == 404
    copy = DocumentedCopy(receiver.requests)
    assert copy.answers() == {"edited": {"status": "unsafe", "note": "3"}, "left": {"status": "unsafe"}}


@on_sqlite
async def test_a_move_to_another_store_keeps_what_is_confirmed(server, api, receiver, storage, new_storage, tmp_path):
    await api.add_destination(receiver.url)
    visit = await api.submit()
    await server.stop()
    await back_up(storage, tmp_path / "backup")
    await restore(target := new_storage(), tmp_path / "backup", moving=True)
    async with Server(target) as moved:
        assert await counts(moved, moved.api(api.token)) == {"in_step": 1}
        assert (await moved.api(api.token).edit(visit, note="x"))["revision"] == 2


@pytest.mark.parametrize("discarded", [False, True])
async def test_a_form_is_not_removed_while_a_deletion_is_unsent_unless_it_is_erased(server, api, receiver, discarded):
    await api.add_destination(receiver.url)
    visit = await api.submit()
    await server.until_idle()
    receiver.reply = 503
    await api.delete(f"/api/submissions/{visit['id']}")
    if discarded:
        await server.until_idle()
        [pending] = await api.items("/api/deliveries", state="pending")
        await api.post(f"/api/deliveries/{pending['id']}/discard")
    refused = await api.send("DELETE", "/api/forms/visits")
    assert refused.status == 409 and "`deleted`" in refused.detail
    await api.delete("/api/forms/visits?erase=true")


@on_sqlite
async def test_an_emptied_form_is_removed_once_its_deletions_are_confirmed(server, api, receiver):
    await api.add_destination(receiver.url)
    await api.delete(f"/api/submissions/{(await api.submit())['id']}")
    await server.until_idle()
    await api.add_destination(f"{receiver.url}/new")
    await api.delete("/api/forms/visits")
    assert await api.items("/api/forms") == []


async def test_a_repeat_that_fails_leaves_in_step_what_was_confirmed(server, api, receiver):
    await api.add_destination(receiver.url)
    _, deleted = await api.submit("kept"), await api.submit("deleted")
    await server.until_idle()
    await api.delete(f"/api/submissions/{deleted['id']}")
    await server.until_idle()
    receiver.reply = 404
    for delivery in await api.items("/api/deliveries"):
        await api.post(f"/api/deliveries/{delivery['id']}/replay")
    assert await counts(server, api) == {"in_step": 1}
    assert await backfill(server, api, receiver) == []


@pytest.mark.parametrize("kind", ["sender", "trigger"])
async def test_catching_up_sends_failed_and_waiting_deliveries_in_their_first_order(server, api, receiver, kind):
    receiver.reply = 503
    await api.add_destination(receiver.url, kind=kind, retry=[60])
    first = await api.submit("1")
    await api.submit("2")
    await api.edit(first, note="x")
    await api.submit("3")
    for _ in range(2):
        await server.advance(MINUTE)
    receiver.reply, receiver.requests = 200, []
    assert await api.post("/api/queues/1/catch-up") == {"queued": 2 if kind == "sender" else 0}
    assert await counts(server, api) == {"in_step": 3}
    assert receiver.summaries() == [("created", "1", 1), ("created", "2", 1), ("modified", "1", 2), ("created", "3", 1)]


@on_sqlite
async def test_catching_up_sends_nothing_that_the_receiver_has_newer(server, api, receiver):
    receiver.reply = lambda request: 404 if request.summary[2] == 1 else 200
    await api.add_destination(receiver.url)
    await api.edit(await api.submit(), note="x")
    await server.until_idle()
    assert await api.post("/api/queues/1/catch-up") == {"queued": 0}
    assert (await counts(server, api), len(receiver.requests)) == ({"in_step": 1}, 2)


@on_sqlite
async def test_each_secret_keeps_its_own_day(server, api, receiver):
    await api.add_destination(receiver.url)
    for _ in range(2):
        await api.post(f"{DESTINATION}/rotate-secret")
        await server.advance(HOUR)
    for wait in (21 * HOUR, HOUR, HOUR):
        await server.advance(wait)
        await api.submit()
    assert [len(each.headers["webhook-signature"].split()) for each in await receiver.wait_for(3)] == [3, 2, 1]


@on_sqlite
@pytest.mark.parametrize("restarts", [False, True])
async def test_setting_the_clock_back_lengthens_no_wait(server, api, receiver, restarts):
    receiver.reply = lambda request: 503 if request.path == "/retried" else 200
    await api.add_destination(receiver.url + "/rated", rate=0.1)
    await api.add_destination(receiver.url + "/retried")
    for _ in range(2):
        await api.submit()
    await server.until_idle()
    server.clock.set_back(HOUR)
    if restarts:
        await server.restart()
    await server.advance(10 * SECOND)
    assert len(receiver.summaries("/rated")) == 2
    for _ in range(2):
        await server.advance(MINUTE)
    assert len(receiver.summaries("/retried")) == 2


@on_sqlite
async def test_a_discard_that_comes_too_late_shows_as_delivered(server, api, receiver):
    async def reply(request):
        await api.post(f"/api/deliveries/{request.id}/discard")
        return 200

    receiver.reply = reply
    await api.add_destination(receiver.url)
    await api.submit()
    assert (await counts(server, api), (await api.only_delivery())["state"]) == ({"in_step": 1}, "delivered")


@on_sqlite
async def test_a_paused_destination_cannot_pause_others_by_moving_to_their_url(api, receiver):
    for path in ("/paused", "/shared"):
        await api.add_destination(receiver.url + path)
    await api.post("/api/queues/1/pause")
    refused = await api.send("PATCH", DESTINATION, {"url": receiver.url + "/shared"})
    assert refused.status == 409 and "resume queue 1, or pause queue 2" in refused.detail
    assert [queue["state"] for queue in await api.items("/api/queues")] == ["paused", "idle"]


async def test_a_slow_condition_holds_up_no_other_owner(server, api, receiver, monkeypatch):
    """The evaluation is held until another owner's change has committed, which cannot happen inside a transaction."""
    other = await server.new_owner("other@example.org")
    await other.publish()
    loop, evaluate = asyncio.get_running_loop(), enqueue.matches

    def held(condition, revision):
        asyncio.run_coroutine_threadsafe(other.submit(), loop).result(20)
        return evaluate(condition, revision)

    monkeypatch.setattr(enqueue, "matches", held)
    await api.add_destination(receiver.url, when=" OR ".join(f"note LIKE '%{number}x'" for number in range(200)))
    visit = await api.submit("a", note="7x")
    await api.edit(visit, note="y")
    await api.patch(DESTINATION, {"when": " OR ".join(["note LIKE 'y%'"] * 200)})
    assert await backfill(server, api, receiver) == [("created", "a", 2)]
    assert receiver.summaries()[:2] == [("created", "a", 1), ("deleted", "a", 2)]
