"""What is the same for every tool: settings, credentials, alerts, backups and nodes."""

import asyncio

import pytest
from aiohttp import web

from formrelay.base.clock import HOUR, MINUTE
from formrelay.sources.registry import address_in, tool_at
from formrelay.store.backup import back_up, restore
from tests.support.kobo import TOKEN, UID, Kobo, record
from tests.support.mail import MailServer
from tests.support.process import formrelay, storage_flags
from tests.support.server import Server


@pytest.mark.parametrize(
    ("pasted", "url"),
    [
        (
            "https://Odk.example.org/projects/3/forms/a.b/submissions?x",
            "https://odk.example.org/v1/projects/3/forms/a.b",
        ),
        ("https://odk.example.org/#/projects/3/forms/w%20x", "https://odk.example.org/v1/projects/3/forms/w%20x"),
        (" https://odk.example.org/v1/projects/3/forms/w.svc ", "https://odk.example.org/v1/projects/3/forms/w"),
        ("https://kobo.example.org/#/forms/aB1/summary", "https://kobo.example.org/api/v2/assets/aB1/"),
    ],
)
def test_an_address_is_read_as_it_is_pasted(pasted, url):
    assert address_in(tool_at(pasted), pasted).url == url


async def test_bad_settings_are_refused_with_their_cause_and_nothing_is_stored(server, api, kobo):
    for fields, cause in [
        ({"type": "other"}, "type"),
        ({"url": kobo.origin}, "not the address"),
        ({"url": kobo.url.replace("//", "//me:secret@")}, "not the address"),
        ({"auth": {}}, "auth.token"),
        ({"auth": {"token": "a\nb"}}, "line break"),
        ({"auth": {"token": "mistyped"}}, "401"),
        ({"every": 0}, "every"),
        ({"language": "Klingon"}, "Klingon"),
    ]:
        reply = await api.send("POST", "/api/sources", kobo.source | fields)
        assert (reply.status, cause in reply.detail, "mistyped" in reply.detail) == (422, True, False), reply.detail
    await server.restart(allow=())
    assert "--allow" in (await api.send("POST", "/api/sources", kobo.source)).detail
    assert (await api.items("/api/sources"), len(await api.items("/api/forms"))) == ([], 1)


async def test_credentials_are_stored_encrypted_and_follow_no_change_of_host(server, api, storage, kobo, add):
    source = await add(kobo)
    assert (await api.send("POST", "/api/sources", kobo.source)).status == 409
    async with Kobo() as other:
        moved = await api.send("PATCH", source.path, {"url": other.url})
        assert (moved.status, other.requests) == (422, [])
    assert TOKEN not in str(await source.shown())
    await server.stop()
    assert not [file for file in storage.data_dir.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]


@pytest.mark.only_on("sqlite", "postgres")
async def test_refused_credentials_alert_at_once_other_failures_after_half_an_hour(server, api, kobo, add):
    async def alerts():
        return [(each["kind"], each["queue"], "works again" in each["text"]) for each in await api.items("/api/alerts")]

    failed, recovered = ("source", None, False), ("source", None, True)
    source = await add(kobo)
    kobo.token = "changed"
    await source.round()
    shown = await source.round()
    assert (shown["state"], "401" in shown["last_error"], await alerts()) == ("failing", True, [failed])
    await api.patch(source.path, {"auth": {"token": "changed"}})
    assert ((await source.shown())["state"], await alerts()) == ("idle", [failed, recovered])
    kobo.interfere = lambda request: web.Response(status=502)
    await source.round()
    await server.advance(29 * MINUTE)
    assert len(await alerts()) == 2
    await source.round()
    kobo.interfere = lambda request: None
    assert ((await source.round())["last_error"], await alerts()) == (None, [failed, recovered] * 2)


async def test_a_source_is_paused_resumed_and_removed_on_the_command_line(server, run, kobo, add):
    source = await add(kobo)
    assert (await run("source", "pause", str(source.id))).json["state"] == "paused"
    kobo.records, asked = [record(1)], len(kobo.requests)
    await server.advance(HOUR)
    assert len(kobo.requests) == asked
    await run("source", "resume", str(source.id))
    assert (await source.shown())["last_round"]["new"] == 1
    await run("source", "remove", str(source.id))
    assert ((await run("source", "list")).json["items"], list(await source.submissions())) == ([], ["1"])


async def test_a_round_stores_nothing_after_a_pause(api, kobo, add):
    source = await add(kobo)

    async def pause(request):
        if "data" in request.path:
            await api.patch(source.path, {"paused": True})

    kobo.records, kobo.interfere = [record(1)], pause
    assert ((await source.round())["state"], await source.submissions()) == ("paused", {})


async def test_a_restored_backup_continues_to_pull(server, api, storage, new_storage, tmp_path, kobo, add):
    kobo.records = [record(1), record(2)]
    source = await add(kobo, delete=True)
    await back_up(storage, tmp_path / "backup")
    await restore(restored := new_storage(), tmp_path / "backup")
    kobo.records = [record(2), record(3)]
    async with Server(restored) as other:
        await other.advance(HOUR)
        items = await other.api(api.token).items(f"/api/forms/{source.form}/submissions")
    assert [each["key"] for each in items] == ["2", "3"]


@pytest.mark.only_on("postgres")
async def test_one_node_pulls_and_another_continues_when_it_has_gone(server, api, storage, kobo, add):
    source, arrived, released = await add(kobo), asyncio.Event(), asyncio.Event()

    async def hang(request):
        arrived.set()
        await released.wait()

    async with Server(storage) as other:
        kobo.records, kobo.interfere, kobo.requests = [record(1)], hang, []
        server.clock.advance(MINUTE)
        await arrived.wait()
        await other.advance(2 * MINUTE)
        assert len(kobo.requests) == 1
        await server.stop()
        released.set()
        await other.advance(MINUTE)
        assert len(await other.api(api.token).items(f"/api/forms/{source.form}/submissions")) == 1


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_silent_form_raises_one_alert_for_each_silence(server, api):
    phone = await api.new_token("submit")
    assert (await api.patch("/api/forms/visits", {"expect_every": 3600}))["last_received_at"] is None
    for wait, submits, alerts in [(59, True, 0), (59, False, 0), (1, False, 1), (120, True, 1), (60, False, 2)]:
        await server.advance(wait * MINUTE)
        assert [each["kind"] for each in await api.items("/api/alerts")] == ["silent"] * alerts
        if submits:
            await phone.post("/api/forms/visits/submissions", {"answers": {}, "submitted_at": "2020-01-01T00:00:00Z"})
    last = (await api.get("/api/forms/visits"))["last_received_at"]
    assert last > "2021"
    assert [each["last_received_at"] for each in await api.items("/api/tokens")] == [None, last]


async def test_removing_a_form_removes_its_source(api, kobo, add):
    await add(kobo)
    await api.delete(f"/api/forms/{UID}")
    assert await api.items("/api/sources") == []


async def test_a_failing_source_is_emailed_and_shown_to_the_operator(server, storage, kobo, add):
    async with MailServer() as mail:
        await server.restart(smtp_url=mail.url)
        source = await add(kobo)
        kobo.token = "changed"
        await source.round()
    [message] = mail.messages
    assert ("not coming from Kobo" in message["Subject"], f"/sources/{source.id}" in message.get_content()) == (
        True,
        True,
    )
    assert "answered 401" in (await formrelay("status", *storage_flags(storage))).out
