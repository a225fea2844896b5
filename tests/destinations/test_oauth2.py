import asyncio
import json

import pytest
from aiohttp import web

from formrelay.base.clock import MINUTE
from tests.support.oauth2 import CLIENT_ID, CLIENT_SECRET, TokenServer


@pytest.fixture
async def tokens(receiver):
    async with TokenServer() as running:
        receiver.reply = running.protected
        yield running


async def deliver(server, api):
    await api.submit(note="x")
    await server.until_idle()


@pytest.mark.parametrize(("takes", "kind"), [("basic", "sender"), ("body", "trigger")])
async def test_a_token_is_kept_across_runs_until_shortly_before_it_expires(server, api, receiver, tokens, takes, kind):
    tokens.takes = takes
    await api.add_destination(receiver.url, kind=kind, auth=tokens.auth(scope="write all"))
    for minutes, issued in ((0, 1), (58, 1), (1, 2)):
        await server.advance(minutes * MINUTE)
        await deliver(server, api)
        assert len(tokens.issued) == issued
    assert [each.status for each in receiver.requests] == [200] * 3
    assert b"scope=write+all" in tokens.requests[-1].body
    assert len(tokens.requests) == 2 + (takes == "body")


async def test_parallel_requests_share_one_fetch_also_after_a_401(server, api, receiver, tokens):
    async def together(request):
        status = tokens.protected(request)
        if status == 401:
            await receiver.wait_for(16)
        return status

    receiver.reply, tokens.expires_in = together, None
    await api.add_destination(receiver.url, auth=tokens.auth(), parallel=8)
    for fetches in (1, 2):
        await api.post("/api/queues/1/pause")
        await asyncio.gather(*(api.submit(note="x") for _ in range(8)))
        await api.post("/api/queues/1/resume")
        await server.until_idle()
        assert len(tokens.requests) == fetches
        tokens.valid.clear()
    assert sorted(each.status for each in receiver.requests) == [200] * 16 + [401] * 8
    assert {each["state"] for each in await api.items("/api/deliveries")} == {"delivered"}


async def test_a_second_401_fails_the_delivery_and_no_token_is_kept_with_the_reply(server, api, receiver, tokens):
    tokens.reply = lambda request: web.json_response({"access_token": f"tok{len(tokens.requests)}"})
    receiver.reply = lambda request: web.Response(status=401, text=request.headers["Authorization"])
    await api.add_destination(receiver.url, auth=tokens.auth())
    await deliver(server, api)
    delivery = await api.only_delivery()
    assert [each.headers["Authorization"] for each in receiver.requests] == ["Bearer tok1", "Bearer tok2"]
    assert delivery["state"] == "failed" and "tok2" not in json.dumps(delivery)


async def test_a_wrong_secret_is_retried_and_never_shown(server, api, receiver, tokens, caplog):
    added = await api.add_destination(receiver.url, auth=tokens.auth(client_secret="hunter2"))
    shown = {"token_url": tokens.url + "/token", "client_id": CLIENT_ID, "client_secret": None, "scope": None}
    assert added["auth"] == {"oauth2": shown}
    await deliver(server, api)
    await server.advance(MINUTE)
    delivery = await api.only_delivery()
    assert (delivery["state"], len(delivery["attempts"]), receiver.requests) == ("pending", 2, [])
    assert "401 (invalid_client)" in delivery["attempts"][0]["error"]
    assert "hunter2" not in json.dumps([delivery, await api.get("/api/destinations/1/preview")]) + caplog.text

    await api.patch("/api/destinations/1", {"auth": tokens.auth()})
    await api.patch("/api/destinations/1", {"auth": {"oauth2": shown}})
    await server.advance(5 * MINUTE)
    assert (await api.only_delivery())["state"] == "delivered"


@pytest.mark.parametrize("reply", [503, 302, 200, web.json_response({"access_token": "a\r\nb"})])
async def test_any_failure_to_get_a_token_is_retried(server, api, receiver, tokens, reply):
    tokens.reply = reply
    await api.add_destination(receiver.url, auth=tokens.auth())
    await deliver(server, api)
    delivery = await api.only_delivery()
    assert delivery["state"] == "pending" and "no OAuth2 token" in delivery["attempts"][0]["error"]


async def test_a_client_secret_does_not_follow_a_url_to_another_host_but_a_bearer_token_does(api, receiver, tokens):
    await api.add_destination(receiver.url, auth=tokens.auth())
    await api.add_destination(receiver.url, auth={"bearer": "b"}, headers={"X-Key": "k"})
    for number, change, place in (
        (1, {"auth": tokens.auth(token_url=receiver.url, client_secret=None)}, "auth.oauth2.client_secret"),
        (1, {"url": tokens.url}, "auth.oauth2.client_secret"),
    ):
        refused = await api.send("PATCH", f"/api/destinations/{number}", change)
        assert refused.status == 422 and refused.detail.startswith(f"{place}: "), refused.detail
    moved = await api.patch("/api/destinations/2", {"url": f"http://localhost:{receiver.port}/hook"})
    assert (moved["auth"], moved["headers"]) == ({"bearer": None}, {"X-Key": None})
    await api.patch("/api/destinations/1", {"url": receiver.url + "/v2"})
    await api.patch("/api/destinations/1", {"url": tokens.url, "auth": tokens.auth()})


async def test_a_bad_token_url_is_refused_when_it_is_saved(server, api, receiver, tokens):
    await server.restart(allow=(f"127.0.0.1:{receiver.port}",))
    for auth, words in (
        (tokens.auth(token_url=tokens.url.replace("http", "ftp")), "auth.oauth2.token_url: it must start with https"),
        (tokens.auth(token_url=tokens.url.replace("//", "//u:p@")), "cannot hold a username"),
        (tokens.auth(), "--allow"),
        (tokens.auth(client_secret=None), '{"oauth2": {"token_url"'),
        (tokens.auth(secret="x"), "auth.oauth2"),
    ):
        refused = await api.send("POST", "/api/forms/visits/destinations", {"url": receiver.url, "auth": auth})
        assert refused.status == 422 and words in refused.detail, refused.detail


async def test_the_command_line_and_the_console_set_it_up_and_keep_the_secret(api, cli, console, receiver, tokens):
    flags = ["--token-url", tokens.url + "/token", "--client-id", CLIENT_ID, "--client-secret", CLIENT_SECRET]
    await cli.text("destination", "add", "visits", receiver.url, *flags)
    await cli.text("destination", "edit", "1", "--scope", "all")
    assert CLIENT_SECRET not in await cli.text("destination", "show", "1")
    await console.submit(await console.get("/destinations/1/edit"), "destination", timeout="9")
    saved = await api.get("/api/destinations/1")
    assert (saved["timeout"], saved["auth"]["oauth2"]["scope"]) == (9, "all")
    assert (await api.post("/api/destinations/1/test", {}))["delivered"]
