"""What must hold because an email cannot be taken back: the hourly limit, no history unasked, and no repeats."""

import asyncio
import json
import logging

import pytest

from formrelay.base.clock import HOUR, MINUTE
from formrelay.store.backup import back_up, restore
from tests.support.api import multipart
from tests.support.mail import mail
from tests.support.server import Server

__all__ = ["mail"]

on_sqlite = pytest.mark.only_on("sqlite")

DESK = "mailto:desk@example.org"
BACKFILL = "/api/destinations/1/backfill"


def subjects(mail):
    return [message["Subject"].removeprefix("Visits: submission ") for message in mail.messages]


async def import_some(api, count):
    parts = [("submission", "record.json", json.dumps({"answers": {"note": "old"}}).encode())] * count
    await api.post("/api/forms/visits/submissions/batch", data=multipart(*parts))


async def test_an_account_sends_so_many_an_hour_with_its_tests_and_the_rest_wait_quietly(server, api, mail):
    await server.restart(emails_per_hour=3)
    await api.add_destination(DESK, parallel=4)
    assert (await api.post("/api/destinations/1/test"))["delivered"]
    await server.advance(10 * MINUTE)
    for _ in range(7):
        await api.submit()
    await server.until_idle()
    await server.restart()
    await api.add_destination("mailto:lead@example.org")
    refused = await api.post("/api/destinations/2/test")
    assert not refused["delivered"] and "--emails-per-hour" in refused["error"]
    counts = [len(mail.messages)]
    for minutes in (49, 1, 10, 50, 10):
        await server.advance(minutes * MINUTE)
        counts.append(len(mail.messages))
    assert counts == [3, 3, 4, 6, 7, 8]
    assert await api.items("/api/alerts") == []
    for listed in await api.items("/api/deliveries"):
        assert len((await api.get(f"/api/deliveries/{listed['id']}"))["attempts"]) == 1


@on_sqlite
async def test_the_limit_counts_neither_other_accounts_nor_what_was_refused(server, api, mail):
    await server.restart(emails_per_hour=1)
    other = await server.new_owner("other@example.org")
    await other.publish()
    mail.refusing = True
    for owner in (api, other):
        await owner.add_destination(DESK)
        await owner.submit()
    await server.until_idle()
    mail.refusing = False
    await server.advance(MINUTE)
    assert len(mail.messages) == 2
    server.clock.set_back(24 * HOUR)
    await api.submit()
    await server.advance(HOUR)
    assert len(mail.messages) == 3


@on_sqlite
async def test_a_wait_for_the_limit_is_no_warning_and_does_not_grow_with_a_clock_set_back(server, api, mail, caplog):
    await server.restart(emails_per_hour=1)
    await api.add_destination(DESK)
    with caplog.at_level(logging.INFO, "formrelay.delivery"):
        for _ in range(2):
            await api.submit()
        await server.until_idle()
    assert [each.levelname for each in caplog.records if "--emails-per-hour" in each.getMessage()] == ["INFO"]
    server.clock.set_back(24 * HOUR)
    await server.advance(MINUTE)
    await server.advance(HOUR)
    assert subjects(mail) == ["1", "2"]


async def test_a_notification_that_arrives_while_its_address_is_changed_is_not_repeated(server, api, receiver):
    may_answer = asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return 200

    receiver.reply = slowly
    await api.add_destination(receiver.url + "/old", body="{{ submission.number }}")
    for _ in range(2):
        await api.submit()
    await receiver.wait_for(1)
    await api.patch("/api/destinations/1", {"url": receiver.url + "/new"})
    may_answer.set()
    await server.until_idle()
    assert [(each.path, each.json) for each in receiver.requests] == [("/old", 1), ("/new", 2)]
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["delivered"] * 2


@pytest.mark.only_on("postgres")
async def test_nodes_share_the_limit(server, api, mail, storage):
    await server.restart(emails_per_hour=2)
    await api.add_destination(DESK)
    async with Server(storage, server.clock, smtp_url=mail.url, emails_per_hour=2) as second:
        nodes = (api, second.api(api.token)) * 2
        tests = [(await node.post("/api/destinations/1/test"))["delivered"] for node in nodes]
    assert (tests, len(mail.messages)) == ([True, True, False, False], 2)


async def test_an_import_is_emailed_only_by_a_backfill_whose_count_is_agreed_to(server, api, mail, receiver):
    for url in (DESK, receiver.url):
        await api.add_destination(url)
    await import_some(api, 3)
    await api.submit()
    await server.until_idle()
    assert (subjects(mail), len(receiver.requests)) == (["4"], 4)
    shown = await api.get("/api/destinations/1")
    assert (shown["in_step"], shown["out_of_step"], shown["skipped"]) == (1, 0, 3)
    for options in ({}, {"count": 2}):
        refused = await api.send("POST", BACKFILL, options)
        assert refused.status == 409 and '"count": 3' in refused.detail
    await server.until_idle()
    assert subjects(mail) == ["4"]
    assert await api.post(BACKFILL, {"count": 3}) == {"queued": 3}
    await server.until_idle()
    assert (subjects(mail), await api.post(BACKFILL)) == (["4", "1", "2", "3"], {"queued": 0})


@on_sqlite
async def test_an_import_whose_last_piece_never_comes_is_not_emailed(server, api, mail, receiver):
    for url in (DESK, receiver.url):
        await api.add_destination(url)
    xml = b'<data id="visits"><note>old</note><meta><instanceID>uuid:1</instanceID></meta></data>'
    parts = ("instance", "instance.xml", xml), ("file", "*isIncomplete*", b"yes")
    await api.post("/api/forms/visits/submissions/batch", data=multipart(*parts))
    await server.until_idle()
    assert receiver.requests == []
    await server.advance(24 * HOUR)
    assert (subjects(mail), len(receiver.requests)) == ([], 1)
    assert await api.post(BACKFILL, {"count": 1}) == {"queued": 1}


@on_sqlite
async def test_no_change_of_settings_makes_a_backfill_repeat_an_email(server, api, mail, receiver):
    await api.add_destination(DESK)
    await api.edit(await api.submit(status="safe"), note="edited")
    await api.submit(status="unsafe")
    await server.until_idle()
    changes = [
        [{"url": "mailto:lead@example.org"}],
        [{"subject": "Other", "body": "Other", "attach_files": True, "only": ["note"]}],
        [{"when": "status.unsafe"}],
        [{"when": None, "subject": None, "body": None, "attach_files": None}],
        [{"events": ["deleted"]}, {"events": ["created"]}],
        [{"url": receiver.url}, {"url": DESK}],
    ]
    for steps in changes:
        for change in steps:
            await api.patch("/api/destinations/1", change)
        assert (await api.get("/api/destinations/1"))["out_of_step"] == 0
        assert await api.post(BACKFILL, {"count": 10}) == {"queued": 0}, steps
    await server.until_idle()
    assert subjects(mail) == ["1", "2"]


async def test_no_restore_makes_a_backfill_repeat_an_email(server, api, mail, receiver, storage, new_storage, tmp_path):
    await api.add_destination(DESK, when="status.unsafe", events=["created", "modified", "deleted"])
    await api.add_destination(receiver.url)
    _, fixed, _ = [await api.submit(status=status) for status in ("unsafe", "unsafe", "safe")]
    await api.edit(fixed, status="safe")
    await server.until_idle()
    await back_up(storage, tmp_path / "backup")
    await restore(restored := new_storage(), tmp_path / "backup")
    async with Server(restored, smtp_url=mail.url) as successor:
        owner = successor.api(api.token)
        assert (await owner.get("/api/destinations/1"))["out_of_step"] == 0
        assert await owner.post(BACKFILL, {"count": 10}) == {"queued": 0}
        assert await owner.post("/api/destinations/2/backfill") == {"queued": 3}  # which gives each a new revision
        assert await owner.post(BACKFILL, {"count": 10}) == {"queued": 0}
        await successor.until_idle()
    assert subjects(mail) == ["1", "2", "2 (removed)"]
