"""These go through every route that the console has, so that a new one cannot be left open."""

import re

import pytest

from formrelay.web.console import console_routes
from tests.support.api import multipart
from tests.support.console import EMAIL, PASSWORD, Console

SIGNED_IN = sorted(
    (method, route.path, bool(handler.opt.get("uploads")))
    for route in console_routes()[0].routes
    for handler in route.route_handlers
    for method in handler.http_methods
    if method != "OPTIONS"
)
POSTS = [route for route in SIGNED_IN if route[0] == "POST"]


@pytest.fixture
async def owned(server, api, receiver):
    """One of everything, each with the number 1. Gives a function that makes a route's path point at them."""
    receiver.reply = 404
    await api.add_destination(receiver.url + "/private-path")
    submission = await api.submit(note="private answer")
    await api.put("/api/models/private-model", data=multipart(("file", "sites.csv", b"id,name\n1,a")))
    await server.until_idle()
    [delivery] = await api.items("/api/deliveries")
    ids = {"submissions": submission["id"], "deliveries": delivery["id"]}
    return lambda path: re.sub(r"\{.*?\}", ids.get(path.split("/")[1], "1"), path)


async def send(client, route, path, fields=None, **options):
    method, _, uploads = route
    if method == "GET":
        return await client.get(path, **options)
    return await client.post(path, {"confirmed": "yes", **(fields or {})}, {} if uploads else None, **options)


async def test_every_page_asks_a_visitor_to_sign_in(server, owned):
    async with Console(server) as visitor:
        for route in SIGNED_IN:
            assert (await send(visitor, route, owned(route[1]))).path.startswith("/sign-in"), route


async def test_nothing_is_changed_without_the_sessions_own_token(server, console, owned):
    async with Console(server) as other:
        await other.post("/sign-in", {"email": EMAIL, "password": PASSWORD})
    for route in POSTS:
        for token in ("", other.csrf):
            assert (await send(console, route, owned(route[1]), {"csrf": token})).status == 403, route
        assert (await console.post(owned(route[1]), {"csrf": ""}, {})).status == 403, route


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
async def test_another_site_can_neither_act_nor_sign_a_browser_in(console, owned, headers):
    for route in [*POSTS, ("POST", "/sign-in", False), ("POST", "/welcome/any", False)]:
        assert (await send(console, route, owned(route[1]), headers=headers)).status == 403, route


async def test_pages_cannot_be_framed_kept_or_made_to_load_from_elsewhere(console):
    for path in ("/", "/forms/9"):
        headers = (await console.get(path)).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert headers["Cache-Control"] == "no-store"


async def test_an_owner_reaches_nothing_of_another(server, api, owned):
    await server.new_owner("other@example.org")
    before = [await api.items(f"/api/{noun}") for noun in ("forms", "queues", "deliveries", "tokens", "models")]
    async with Console(server) as other:
        await other.welcome("other@example.org")
        for route in SIGNED_IN:
            if "{" in route[1]:
                refusals = (404, 422) if route[2] else (404,)  # an empty upload may be refused before any look-up
                assert (await send(other, route, owned(route[1]))).status in refusals, route
            elif route[0] == "GET":
                assert not re.search("private|Visits", (await other.get(route[1])).body), route
        for query in ("queue=1", "destination=1", "queue=1&state=pending", f"submission={before[2][0]['submission']}"):
            assert "private" not in (await other.get(f"/deliveries?{query}")).body
        for path, fields in (
            ("/queues", {"do": "pause", "chosen": 1}),
            ("/deliveries", {"do": "discard", "chosen": before[2][0]["id"]}),
            ("/models/remove", {"key": "private-model"}),
            ("/tokens", {"scope": "read", "form": 1}),
        ):
            assert (await other.post(path, fields | {"confirmed": "yes"})).status == 404, path
    assert before == [await api.items(f"/api/{noun}") for noun in ("forms", "queues", "deliveries", "tokens", "models")]


async def test_a_browser_gets_a_page_where_there_is_none_and_a_program_gets_problem_details(console):
    browser = {"Accept": "text/html,*/*;q=0.8"}
    for path, status in (("/from/1", 404), ("/forms/x", 404), ("/sign-out", 405), ("/apiary", 404)):
        shown = await console.get(path, headers=browser)
        assert (shown.status, "There is no page at this address" in shown.text) == (status, True), path
        assert "default-src 'none'" in shown.headers["Content-Security-Policy"]
        assert (await console.get(path)).headers["Content-Type"] == "application/problem+json"
    ended = await console.get("/links/ended/report", headers=browser)
    assert ended.status == 404 and "link" in ended.text
    for path in ("/api/nothing", "/api/forms", "/odk/token/nothing", "/metrics"):
        assert "html" not in (await console.get(path, headers=browser)).headers["Content-Type"], path


@pytest.mark.only_on("sqlite", "postgres")
async def test_odd_parameters_break_no_page(console, owned):
    for method, path, _ in SIGNED_IN:
        for odd in ("%00", "9" * 18, "9" * 40, "-1", "%C2%B2", "0") if method == "GET" else ():
            names = ("after", "version", "state", "span", "queue", "destination", "submission", "replace", "revision")
            reply = await console.get(owned(path) + "?" + "&".join(f"{name}={odd}" for name in names))
            assert reply.status < 500, (path, odd)
    for path in ("/deliveries/%00", f"/queues/{'9' * 18}", f"/forms/{'9' * 18}", f"/destinations/{'9' * 18}"):
        assert (await console.get(path)).status == 404, path
    assert (await console.post("/sign-in", {"email": "\0", "password": "\0"})).status == 401
