"""Clients that are slow, idle or break the protocol. Deadlines use the real clock, so they are shortened."""

import asyncio
import gc
import io
import json
import ssl
import weakref
from contextlib import AsyncExitStack, suppress

import pytest

from formrelay.base.limits import MIB, Limits
from formrelay.web.server.connection import Connection
from tests.safety.wire import SUBMISSIONS, connect, eventually, head
from tests.support.api import multipart
from tests.support.process import ServerProcess

pytestmark = pytest.mark.usefixtures("no_errors_logged")
TIMEOUT = 0.25  # so a body may stall for a second


@pytest.fixture
async def short_timeout(server, api):
    await server.restart(client_timeout=TIMEOUT)
    return server


async def trickle(wire, data, size, pause):
    with suppress(ConnectionError):
        for start in range(0, len(data), size):
            await wire.send(data[start : start + size])
            await asyncio.sleep(pause)


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\nHost: x\r\n", head("GET", "/health")])
async def test_a_client_that_goes_silent_is_dropped(short_timeout, sent):
    async with connect(short_timeout) as wire:
        await wire.send(sent)
        assert bool(await wire.until_closed()) == sent.endswith(b"\r\n\r\n")


async def test_a_head_that_trickles_is_dropped(short_timeout):
    async with connect(short_timeout) as wire:
        sending = asyncio.create_task(trickle(wire, head("GET", "/health", X_Long="x" * 5000), 1, 0.02))
        assert await wire.until_closed() == 0
        sending.cancel()


async def test_a_tls_handshake_that_never_comes_is_dropped(server, authority):
    await server.restart(client_timeout=TIMEOUT, tls_cert=authority.server_file())
    async with connect(server) as wire:
        assert await wire.until_closed() == 0


@pytest.mark.parametrize("pause", [60, 0.05], ids=["stalls", "trickles"])
async def test_a_body_that_does_not_keep_up_is_dropped_and_stores_nothing(short_timeout, api, pause):
    body = json.dumps({"answers": {"note": "x" * 5000}}).encode()
    async with connect(short_timeout) as wire:
        await wire.send(head("POST", SUBMISSIONS, api.token, Content_Length=len(body)))
        sending = asyncio.create_task(trickle(wire, body, 1, pause))
        assert await wire.until_closed() == 0
        sending.cancel()
    assert await api.items(SUBMISSIONS) == []


async def test_a_slow_phone_may_take_longer_than_any_one_deadline(short_timeout, api):
    body = json.dumps({"answers": {"note": "x" * 2000}}).encode()
    async with connect(short_timeout) as wire:
        await wire.send(head("POST", SUBMISSIONS, api.token, Content_Length=len(body)))
        await trickle(wire, body, 100, 0.1)
        assert (await wire.reply())[0] == 201


async def test_the_time_that_the_server_takes_does_not_count_against_the_client(short_timeout, api, receiver):
    receiver.reply = lambda _: asyncio.sleep(5 * TIMEOUT, 204)
    destination = await api.add_destination(receiver.url)
    assert (await api.post(f"/api/destinations/{destination['id']}/test"))["status"] == 204


async def test_a_client_that_does_not_take_its_reply_is_dropped(short_timeout, api):
    answers = json.dumps({"answers": {"photo": "a.bin"}})
    stored = await api.post(
        SUBMISSIONS, data=multipart(("file", "a.bin", io.BytesIO(bytes(30 * MIB))), submission=answers)
    )
    link = (await api.get(f"/api/submissions/{stored['id']}"))["answers"]["photo"]
    link = (link[0] if isinstance(link, list) else link)["url"]
    async with connect(short_timeout) as wire:
        await wire.send(head("GET", link.removeprefix(short_timeout.url)))
        await asyncio.sleep(8 * TIMEOUT)
        assert 0 < await wire.until_closed() < 30 * MIB
    assert len((await api.send("GET", link)).body) == 30 * MIB


@pytest.mark.parametrize(("size", "status"), [(64 * 1024, 200), (64 * 1024 + 1, 431)])
async def test_a_head_is_at_most_64_kib(server, size, status):
    async with connect(server) as wire:
        await wire.send(head("GET", "/health", X="x" * (size - len(head("GET", "/health", X="")))))
        assert (await wire.reply())[0] == status


async def test_a_few_pipelined_requests_are_answered_and_a_flood_of_them_is_dropped(server):
    async with connect(server) as wire:
        await wire.send(head("GET", "/health") * 3)
        assert [(await wire.reply())[0] for _ in range(3)] == [200] * 3
        await wire.send(head("GET", "/health") * 1000)
        assert await wire.until_closed() == 0


@pytest.mark.parametrize(
    ("content_type", "start"),
    [
        ("application/json", b'{"answers": {"photo": {"name": "a", "base64": "'),
        ("multipart/form-data; boundary=b", b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'),
    ],
)
async def test_a_client_that_leaves_midway_leaves_nothing_behind(server, api, content_type, start):
    scratch = server.service.store.scratch
    async with connect(server) as wire:
        await wire.send(head("POST", SUBMISSIONS, api.token, Content_Length=9 * MIB, Content_Type=content_type))
        await wire.send(start + b"A" * MIB)
        await eventually(lambda: any(scratch.iterdir()))
    await eventually(lambda: not any(scratch.iterdir()))
    assert await api.items(SUBMISSIONS) == []


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
async def test_a_refusal_reaches_a_client_that_sends_everything_before_it_reads(server, api, authority, secure):
    phone = await api.new_token("submit")
    limits = Limits(request_bytes=MIB, submissions_per_minute=1)
    await server.restart(limits=limits, tls_cert=authority.server_file() if secure else None)
    context = ssl.create_default_context(cafile=authority.ca_file) if secure else None
    for token, status in [("unknown", 401), (phone.token, 413), (phone.token, 429)]:
        async with connect(server, ssl=context) as wire:
            await wire.send(head("POST", SUBMISSIONS, token, Content_Length=20 * MIB, Connection="close"))
            for _ in range(20):
                await wire.send(bytes(MIB))
            assert (await wire.reply())[0] == status


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_request_that_offers_to_upgrade_keeps_its_body_and_its_connection(server, api, chunked):
    body = b'{"scope": "submit"}'
    framing = {"Transfer_Encoding": "chunked"} if chunked else {"Content_Length": len(body)}
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2_Settings": "AAMAAABk"}
    top = head("POST", "/api/tokens", api.token, **offer, **framing)
    body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if chunked else body
    async with connect(server) as wire:
        await wire.send(head("GET", "/health", **offer) + top + body)
        assert (await wire.reply())[0] == 200
        assert (await wire.reply())[1]["scope"] == "submit"
        await wire.send(top.replace(b"Host:", b"Expect: 100-continue\r\nHost:"))
        await wire.reader.readuntil(b"100 Continue\r\n\r\n")
        await wire.send(body)
        assert (await wire.reply())[1]["scope"] == "submit"


@pytest.mark.parametrize("sent", [head("CONNECT", "/"), head("GET", "/?é"), b"\x16\x03\x01"])
async def test_what_is_not_a_request_for_this_server_gets_400(server, sent):
    async with connect(server) as wire:
        await wire.send(sent)
        assert (await wire.reader.read()).startswith(b"HTTP/1.1 400 ")


async def test_head_is_answered_as_get_is_without_the_body(server, api):
    for path in ("/health", "/sign-in", "/api/forms/visits", "/api/forms/none", f"/odk/{api.token}/formList"):
        got, headed = await api.send("GET", path), await api.send("HEAD", path)
        assert (headed.status, headed.body) == (got.status, b"")
        assert headed.headers["Content-Length"] == got.headers["Content-Length"]


async def test_a_client_that_asks_first_is_refused_before_it_sends(server, api):
    async with connect(server) as wire:
        await wire.send(head("POST", SUBMISSIONS, api.token, Content_Length=101 * MIB, Expect="100-continue"))
        assert (await wire.reply())[0] == 413


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
async def test_a_full_server_drops_idle_connections_and_an_upload_continues(server, api, authority, secure):
    await server.restart(limits=Limits(connections=8), tls_cert=authority.server_file() if secure else None)
    context = ssl.create_default_context(cafile=authority.ca_file) if secure else None
    body = b'{"answers": {"note": "slow"}}'
    async with connect(server, ssl=context) as phone, AsyncExitStack() as stack:
        await phone.send(head("POST", SUBMISSIONS, api.token, Content_Length=len(body), Expect="100-continue"))
        await phone.reader.readuntil(b"100 Continue\r\n\r\n")
        idle = [await stack.enter_async_context(connect(server)) for _ in range(40)]
        assert (await api.send("GET", "/health", ssl=context or True)).status == 200
        assert [await wire.until_closed() for wire in idle[:30]] == [0] * 30
        await phone.send(body)
        assert (await phone.reply())[0] == 201


async def test_a_flood_of_connections_leaves_files_for_deliveries(server, api, receiver, storage):
    await api.add_destination(receiver.url)
    await server.stop()
    async with ServerProcess(storage, wrapper=("prlimit", "--nofile=256")) as process, AsyncExitStack() as stack:
        for _ in range(400):
            wire = await stack.enter_async_context(connect(process))
            await wire.send(b"POST /api/forms HTTP/1.1\r\n")
        await api.post(process.url + SUBMISSIONS, {"key": "through", "answers": {}})
        await receiver.wait_for(1)
    assert receiver.summaries() == [("created", "through", 1)]
    assert [line for line in process.log if "ERROR" in line] == []


async def test_a_closed_connection_is_freed_without_the_garbage_collector(server, api, request):
    def connections():
        return {each for each in gc.get_objects() if type(each) is Connection}

    gc.disable()
    request.addfinalizer(gc.enable)
    others, body = connections(), b'{"answers": {}}'
    async with connect(server) as wire:
        await wire.send(head("POST", SUBMISSIONS, api.token, Content_Length=len(body)) + body)
        assert (await wire.reply())[0] == 201
        [remaining] = map(weakref.ref, connections() - others)
    await eventually(lambda: remaining() is None)


async def test_the_first_reply_of_an_idle_server_has_a_date(server):
    async with connect(server) as wire:
        await wire.send(head("GET", "/health"))
        assert b"\r\ndate: " in await wire.reader.readuntil(b"\r\n\r\n")
