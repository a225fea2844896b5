"""Whichever request of a round fails, and if the server is killed in one, the form ends up as the tool has it."""

import asyncio
import json
from itertools import count, cycle

import aiohttp
import pytest
from aiohttp import web

from tests.support.api import Api
from tests.support.kobo import UID, record
from tests.support.process import ServerProcess, formrelay, storage_flags


def dropped(request):
    request.transport.abort()
    return web.Response()


async def cut_short(request):
    reply = web.StreamResponse(headers={"Content-Length": "1000"})
    await reply.prepare(request)
    await reply.write(b"{")
    request.transport.abort()
    return reply


def fill_kobo(kobo):
    kobo.put_medium("logo.png", b"logo")
    kobo.records = [record(1), kobo.attach(record(2, photo="a.jpg"), "a.jpg", b"picture"), record(3)]
    return lambda: kobo.records.pop(0)


def fill_central(central):
    central.submit("1", name="Amina")
    central.submit("2", name="Amina", photo="a.jpg")
    central.attach("2", "a.jpg", b"picture")
    central.submit("3", name="Amina")
    return lambda: central.delete("1")


@pytest.mark.parametrize("name", ["kobo", "central"])
async def test_an_outage_that_begins_at_any_request_loses_and_repeats_nothing(api, receiver, kobo, central, add, name):
    tool = {"kobo": kobo, "central": central}[name]
    faults = cycle(
        [dropped, cut_short, lambda request: web.Response(status=503), lambda request: web.Response(status=401)]
    )
    source = await add(tool, delete=True)
    await api.add_destination(receiver.url, source.form)

    async def until_no_fault_is_met():
        for first in count():
            start, fault = len(tool.requests), next(faults)
            tool.interfere = lambda request, at=start + first, fault=fault: (
                fault(request) if len(tool.requests) > at else None
            )
            shown = await source.full_round()
            assert (shown["state"] == "failing") == (len(tool.requests) > start + first), shown
            if shown["state"] == "idle":
                break
        return first

    delete_first = {"kobo": fill_kobo, "central": fill_central}[name](tool)
    assert await until_no_fault_is_met() > 3
    delete_first()
    await until_no_fault_is_met()
    assert receiver.summaries() == [*(("created", key, 1) for key in "123"), ("deleted", "1", 2)]
    assert (await source.answers("name"), await source.photos()) == (dict.fromkeys("23", "Amina"), {"2": b"picture"})


async def test_a_web_page_in_place_of_a_record_changes_nothing(central, add):
    central.submit("a", name="A")
    source = await add(central)
    central.edit("a", name="B")
    page = "<html><body>Maintenance</body></html>"
    central.interfere = lambda r: web.Response(text=page, content_type="text/html") if r.path.endswith(".xml") else None
    assert ((await source.round())["last_round"]["refused"], await source.answers("name")) == (1, {"a": "A"})
    central.interfere = lambda request: None
    assert ((await source.round())["problems"], await source.answers("name")) == ([], {"a": "B"})


async def test_a_kill_in_mid_round_loses_and_repeats_nothing(new_storage, kobo):
    storage, arrived = new_storage(), asyncio.Event()
    owner = await formrelay("owner", "add", "owner@example.org", "--json", *storage_flags(storage))
    kobo.records = [kobo.attach(record(number, photo="a.jpg"), "a.jpg", b"picture") for number in range(1, 8)]

    async def hang(request):
        if "/data/6/" in request.path and not arrived.is_set():
            arrived.set()
            await asyncio.Event().wait()

    kobo.interfere = hang
    async with ServerProcess(storage) as server, aiohttp.ClientSession() as session:
        api = Api(session, server, json.loads(owner.out)["token"])
        await api.post("/api/sources", kobo.source)
        await arrived.wait()
        await server.kill()
        await server.start()
        pulled = await formrelay(
            "pull", "kobo", kobo.url, FORMRELAY_URL=server.url, FORMRELAY_TOKEN=api.token, KOBO_TOKEN=kobo.token
        )
        assert pulled.status == 0
        stored = await api.items(f"/api/forms/{UID}/submissions")
    assert [(each["key"], each["revision"]) for each in stored] == [(str(number), 1) for number in range(1, 8)]
    assert [each["answers"]["photo"][0]["size"] for each in stored] == [7] * 7
