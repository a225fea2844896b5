import asyncio
import re
import socket

import pytest

from formrelay.net.request import HttpRequest
from tests.support import misbehaving
from tests.support.misbehaving import UNFINISHED, RawReceiver, answer, drop, hang, repeat, reset, say

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def post(url, timeout=20, body=b"{}", headers=None):
    return HttpRequest("POST", url, headers or {}, body, timeout)


def get(url, timeout=20):
    return HttpRequest("GET", url, {}, None, timeout)


@pytest.mark.parametrize("target", ["/a/../%7e%2f//b?x=%2B+%41&y=[]&&z=%c3%a9", "/a?"])
async def test_a_request_goes_on_the_wire_as_it_was_given(network, target):
    async with RawReceiver(answer(201, "danke schön".encode())) as receiver:
        url = receiver.url.removesuffix("/hook") + target
        outcome = await network.http.send(post(url, headers={"X-Place": "Zürich 東京"}))
    assert (outcome.status, outcome.response, outcome.error) == (201, "danke schön", None)
    [request] = receiver.requests
    assert request.startswith(f"POST {target} HTTP/1.1\r\n".encode())
    assert "\r\nX-Place: Zürich 東京\r\n".encode() in request
    assert re.search(rb"\r\nUser-Agent: formrelay/\d+\.\d+", request)
    assert request.endswith(b"\r\n\r\n{}")


async def test_a_large_body_arrives_whole(network):
    body = bytes(range(256)) * 20_000
    async with RawReceiver() as receiver:
        assert (await network.http.send(post(receiver.url, body=body))).status == 200
    assert receiver.requests[0].endswith(b"\r\n\r\n" + body)


async def test_a_header_cannot_add_another(network):
    async with RawReceiver() as receiver:
        outcome = await network.http.send(post(receiver.url, headers={"X-Key": "secret\r\nX-Other: 1"}))
    assert receiver.requests == []
    assert "header" in outcome.error and "secret" not in outcome.error


async def test_redirects_cookies_and_proxy_variables_are_ignored(make_network, monkeypatch):
    async with RawReceiver() as other:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        network = make_network("127.0.0.1")
        async with RawReceiver(answer(302, headers=[f"Location: {other.url}", "Set-Cookie: a=b"])) as receiver:
            for _ in range(2):
                assert (await network.http.send(post(f"http://localhost:{receiver.port}/"))).status == 302
    assert other.connections == 0
    assert b"cookie" not in receiver.requests[1].lower()


async def test_retry_after_is_passed_on(network):
    async with RawReceiver(answer(429, headers=["retry-after: 120"])) as receiver:
        assert (await network.http.send(post(receiver.url))).retry_after == "120"


@pytest.mark.parametrize(
    ("body", "charset", "text"),
    [
        ("größe".encode("latin-1"), "iso-8859-1", "größe"),
        ("größe".encode(), "no-such", "größe"),
        (b"a\0\xff", "utf-8", "a\ufffd\ufffd"),
        (("€" * 2000).encode(), "utf-8", "€" * 1365),
    ],
    ids=["latin-1", "unknown", "binary", "long"],
)
async def test_a_reply_is_kept_as_4_kib_of_text(network, body, charset, text):
    async with RawReceiver(answer(500, body, [f"Content-Type: text/plain; charset={charset}"])) as receiver:
        assert (await network.http.send(post(receiver.url))).response == text


@pytest.mark.parametrize(
    ("behaviour", "timeout", "start"),
    [
        pytest.param(say(UNFINISHED, then=hang), 0.5, "the start", id="hangs"),
        pytest.param(misbehaving.drip_body, 0.5, "the start.", id="drips"),
        pytest.param(say(UNFINISHED, then=reset), 600, "the start", id="resets"),
        pytest.param(say(UNFINISHED, then=drop), 600, "the start", id="drops"),
        pytest.param(misbehaving.endless, 600, "a" * 4096, id="endless"),
        pytest.param(say(CHUNKED, then=repeat(b"1\r\na\r\n" * 999)), 600, "a" * 4096, id="endless chunks"),
        pytest.param(misbehaving.compressed_huge, 600, "a" * 4096, id="compressed"),
        pytest.param(answer(headers=["Content-Encoding: gzip"]), 600, "ok", id="not compressed after all"),
        pytest.param(say(CHUNKED + b"no chunk\r\n"), 0.5, "", id="bad chunk"),
        pytest.param(answer(headers=["Content-Length: 7", "bad header"]), 600, "", id="bad head"),
        pytest.param(answer(headers=["X-Long: " + "a" * 30_000]), 600, "ok", id="long header"),
        pytest.param(say(b"HTTP/1.1 200 OK\r\n", then=repeat(b"A: b\r\n" * 999)), 600, "", id="endless head"),
        pytest.param(say(b"HTTP/1.1 103 Hints\r\n\r\n", then=answer()), 600, "ok", id="interim"),
    ],
)
async def test_a_status_stands_whatever_happens_to_the_rest(network, behaviour, timeout, start):
    async with RawReceiver(behaviour, answer(202)) as receiver:
        outcome = await network.http.send(post(receiver.url, timeout))
        assert (await network.http.send(post(receiver.url))).status == 202
    assert (outcome.status, outcome.error) == (200, None)
    assert outcome.response.startswith(start) and len(outcome.response.encode()) <= 4096


@pytest.mark.parametrize("request_to", [get, post])
@pytest.mark.parametrize(
    ("behaviour", "timeout", "words"),
    [
        pytest.param(hang, 0.3, "Timed out", id="hangs"),
        pytest.param(misbehaving.drip_head, 0.3, "Timed out", id="drips"),
        pytest.param(drop, 600, "closed the connection", id="drops"),
        pytest.param(reset, 600, "closed the connection", id="resets"),
        pytest.param(misbehaving.nonsense, 600, "not HTTP", id="nonsense"),
        pytest.param(answer(999, then=drop), 600, "not HTTP", id="no such status"),
        pytest.param(repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 99), 600, "not HTTP", id="endless interim"),
    ],
)
async def test_with_no_status_the_cause_is_told_and_nothing_repeated(network, request_to, behaviour, timeout, words):
    async with RawReceiver(behaviour) as receiver:
        outcome = await network.http.send(request_to(receiver.url + "?key=secret", timeout))
        await receiver.until(lambda: receiver.requests and not receiver.writers)
    assert (outcome.status, outcome.forbidden, len(receiver.requests)) == (None, False, 1)
    assert words in outcome.error and "secret" not in outcome.error and "hook" not in outcome.error


async def test_a_closed_port_is_told_in_plain_words(network):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        outcome = await network.http.send(post(f"http://127.0.0.1:{unheard.getsockname()[1]}/"))
    assert outcome.error == "The connection failed: connection refused."


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_the_timeout_covers_a_receiver_that_never_reads(network, scheme):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        outcome = await network.http.send(
            post(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}/", 0.2, bytes(20_000_000))
        )
    assert "Timed out" in outcome.error


async def test_a_connection_is_kept(network):
    async with RawReceiver(answer(body=bytes(20_000))) as receiver:
        assert [(await network.http.send(post(receiver.url))).status for _ in range(5)] == [200] * 5
    assert receiver.connections == 1


@pytest.mark.parametrize("stale", [drop, reset])
async def test_stale_connections_cost_no_attempt(network, stale):
    async with RawReceiver(answer(), answer(), stale, answer(201)) as receiver:
        await asyncio.gather(network.http.send(post(receiver.url)), network.http.send(post(receiver.url)))
        assert (await network.http.send(post(receiver.url))).status == 201
    assert receiver.connections == 3


async def test_a_kept_connection_that_breaks_late_or_in_mid_answer_is_not_stale(network, monkeypatch):
    async with RawReceiver(answer(), say(b"HTTP/1.", then=drop), answer(), drop) as receiver:
        statuses = [(await network.http.send(get(receiver.url))).status for _ in range(3)]
        monkeypatch.setattr("formrelay.net.http._STALE_WITHIN_SECONDS", 0)
        statuses.append((await network.http.send(get(receiver.url))).status)
    assert (statuses, len(receiver.requests)) == ([200, None, 200, None], 4)


async def test_an_answer_that_nobody_asked_for_is_not_taken_for_the_next(network):
    async with RawReceiver(answer(), answer(503)) as receiver, RawReceiver() as other:
        await network.http.send(post(receiver.url))
        await answer()(None, receiver.writers[0])
        await network.http.send(post(other.url))  # the loop reads the stray answer meanwhile
        assert (await network.http.send(post(receiver.url))).status == 503


async def test_hanging_attempts_hold_up_no_other_and_can_be_cancelled(network):
    async with RawReceiver(*[hang] * 300, answer()) as receiver:
        hanging = [asyncio.create_task(network.http.send(post(receiver.url, 600))) for _ in range(300)]
        await receiver.until(lambda: len(receiver.requests) == 300)
        assert (await network.http.send(post(receiver.url))).status == 200
        assert all(task.cancel() for task in hanging)
        await asyncio.wait(hanging)
        assert all(task.cancelled() for task in hanging)
        await receiver.until(lambda: len(receiver.writers) <= 1)
