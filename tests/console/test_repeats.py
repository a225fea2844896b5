"""A request to the console that arrives twice acts once. A deliberate second use of a page acts again."""

import asyncio
import json
import re

import pytest

from formrelay.app.actions import OUTCOME_LIFETIME, Actions
from formrelay.base.clock import MINUTE
from formrelay.store.engine.database import Database
from formrelay.web.application import all_routes
from formrelay.web.console.repeats import safe_to_repeat
from tests.console.submissions.editor import field, save
from tests.console.test_access import POSTS, owned  # noqa: F401
from tests.support.api import VISITS
from tests.support.console import EMAIL, PASSWORD, Console
from tests.support.server import Server

NEW = "/forms/1/destinations/new"


def secret_of(shown):
    return re.search(r"whsec_[\w+/=]+", shown.body)[0]


async def lose_reply(console, *request):
    cookies = "; ".join(f"{each.key}={each.value}" for each in console.session.cookie_jar)
    async with Console(console.server) as other:
        other.csrf = console.csrf
        return await other.post(*request, headers={"Cookie": cookies}, allow_redirects=False)


async def stored_outcomes(server):
    query = "SELECT outcome FROM actions WHERE outcome IS NOT NULL"
    rows = await server.service.relay.actions._database.read(lambda tx: tx.connection.execute(query).fetchall())
    return [bytes(outcome) for (outcome,) in rows]


def test_every_post_of_a_signed_in_owner_is_covered():
    uncovered = {
        route.path
        for route in all_routes().routes
        for handler in route.route_handlers
        if handler.http_methods - {"GET", "HEAD", "OPTIONS"} and safe_to_repeat not in handler.resolve_middleware()
    }
    assert {path for path in uncovered if not path.startswith(("/api/", "/odk/"))} == {
        "/sign-in",
        "/welcome/{secret:str}",
    }


async def test_no_route_writes_again_for_a_repeat(server, api, console, owned, receiver, monkeypatch):  # noqa: F811
    [delivery] = await api.items("/api/deliveries")
    fields = {"confirmed": "yes", "url": receiver.url, "name": "n", "way": "page", "all": "yes", "erase": "yes"}
    special = {
        "/queues": {"do": "pause", "chosen": 1},
        "/deliveries": {"do": "discard", "chosen": delivery["id"]},
        "/models/remove": {"key": "private-model"},
        "/forms/new": {"key": "another"},
    }
    writers, write = [], Database.write

    async def counting(self, owner_id, change, **options):
        task = asyncio.current_task()
        result, wrote = await write(self, owner_id, lambda tx: (change(tx), tx.has_written), **options)
        if wrote and task in self._guards:
            writers.append(task)
        return result

    monkeypatch.setattr(Database, "write", counting)
    acted = set()
    last = ["/forms/{id:int}/remove", "/tokens/{id:int}/revoke"]
    for _, path, uploads in sorted(
        POSTS, key=lambda route: (route[1] in last, route[1].endswith(("remove", "delete")))
    ):
        if path == "/sign-out":
            continue
        await console.get("/account")
        file = ("t.csv", b"id,name\n1,a") if "models" in path else ("f.json", json.dumps(VISITS).encode())
        values = fields | {"version": 1, "revision": 1} | special.get(path, {})
        request = owned(path), values, {"file": file} if uploads else None
        writers.clear()
        replies = [*await asyncio.gather(lose_reply(console, *request), lose_reply(console, *request))]
        replies.append(await lose_reply(console, *request))
        if writers and replies[0].status < 400:
            acted.add(path)
            assert len(set(writers)) == 1, path
            shown = {(each.status, each.headers.get("Location"), each.body) for each in replies}
            assert len(shown) == 1, path
    assert len(acted) >= 15, acted


async def test_a_repeat_gets_the_first_reply_after_a_restart(server, api, console, receiver):
    first = await lose_reply(console, NEW, {"url": receiver.url})
    await server.restart()
    assert secret_of(await console.post(NEW, {"url": receiver.url})) == secret_of(first)
    assert len(await api.items("/api/destinations")) == 1


@pytest.mark.only_on("postgres")
async def test_two_nodes_that_get_one_request_act_once(server, storage, api, console, receiver):
    async with Server(storage, server.clock) as node, Console(node) as there:
        there.csrf = console.csrf
        there.session.cookie_jar.update_cookies({each.key: each.value for each in console.session.cookie_jar})
        replies = await asyncio.gather(*(each.post(NEW, {"url": receiver.url}) for each in (console, there)))
    assert secret_of(replies[0]) == secret_of(replies[1])
    assert len(await api.items("/api/destinations")) == 1


async def test_a_crash_between_the_change_and_its_reply_is_told(server, api, console, receiver, monkeypatch):
    async def never_stored(*_):
        pass

    with monkeypatch.context() as patch:
        patch.setattr(Actions, "end", never_stored)
        await lose_reply(console, NEW, {"url": receiver.url})
    await server.restart()
    shown = await console.post(NEW, {"url": receiver.url})
    assert "was saved, in whole or in part, but its reply cannot be shown" in shown.text
    assert len(await api.items("/api/destinations")) == 1


@pytest.mark.parametrize("loaded_again", [False, True])
async def test_other_values_after_a_lost_reply_are_saved_only_when_asked(api, console, receiver, loaded_again):
    first = await lose_reply(console, NEW, {"url": receiver.url})
    if loaded_again:
        await console.get(NEW)
    shown = await console.post(NEW, {"url": receiver.url + "/other"})
    assert (shown.status, "The values of this try were not saved." in shown.text) == (409, True)
    assert secret_of(await console.get(shown.html.xpath("//*[@role='alert']/a/@href")[0])) == secret_of(first)
    assert len(await api.items("/api/destinations")) == 1
    await console.submit(shown)
    assert len(await api.items("/api/destinations")) == 2


async def test_a_page_can_be_corrected_and_used_again(api, console, receiver):
    page = await console.get(NEW)
    statuses = [(await console.submit(page, url=url)).status for url in ("?", receiver.url, receiver.url + "/other")]
    assert statuses == [422, 200, 200]
    assert len(await api.items("/api/destinations")) == 2
    same = {"csrf": console.csrf}
    for _ in range(2):
        await console.post("/destinations/1/test", same)
    assert len(receiver.requests) == 2
    for action in ("pause", "resume", "pause"):
        await console.post("/queues", same | {"do": action, "chosen": 1})
    assert (await api.get("/api/queues/1"))["state"] == "paused"
    shown = await console.post("/queues", same | {"do": "pause", "chosen": 1})
    assert "Paused the queue. This page was sent before, so it was not done again." in shown.text


async def test_an_outcome_is_encrypted_and_ends_soon_or_with_an_erasure(server, api, console, receiver):
    submission, request = await api.submit(), (NEW, {"url": receiver.url, "csrf": console.csrf})
    secret = secret_of(await console.post(*request))
    [stored] = await stored_outcomes(server)
    assert secret.encode() not in stored
    await api.delete(f"/api/submissions/{submission['id']}")
    assert await stored_outcomes(server) == []
    await console.post("/tokens", {"name": "n"})
    assert len(await stored_outcomes(server)) == 1
    await server.advance(OUTCOME_LIFETIME + MINUTE)
    assert await stored_outcomes(server) == []
    assert "It was not done a second time." in (await console.post(*request)).text
    assert len(await api.items("/api/destinations")) == 1


async def test_a_question_is_only_for_its_owner(server, console):
    asked = await console.post("/forms/1/remove")
    async with Console(server) as stranger, Console(server) as same_owner:
        await server.new_owner("stranger@example.org")
        await stranger.welcome("stranger@example.org")
        await same_owner.post("/sign-in", {"email": EMAIL, "password": PASSWORD})
        assert [(await each.get(asked.path)).status for each in (stranger, same_owner)] == [404, 200]
    for damaged in (asked.path[:-8], "/confirm?question=é", "/confirm"):
        assert (await console.get(damaged)).status == 404


async def test_back_after_a_deletion_shows_that_it_is_done(api, page):
    submission = await api.submit()
    await page.goto(f"/submissions/{submission['id']}")
    await page.get_by_role("button", name="Delete").click()
    await page.get_by_role("button", name="Delete it").dblclick()
    await page.wait_for_url("**/forms/1/submissions")
    await page.go_back()
    assert re.search("You confirmed this .* Submission 1 is deleted.", await page.inner_text("main"))


@pytest.mark.parametrize("editing", [False, True])
async def test_the_editor_saves_a_photo_once_though_the_reply_is_lost(server, api, page, editing):
    await page.goto(f"/submissions/{(await api.submit())['id']}/edit" if editing else "/forms/1/submissions/new")
    await field(page, "photo:add").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"a photo"})
    # The action is done, and the page gets no reply that it can use.
    await page.evaluate(
        """() => { const real = fetch;
        window.fetch = (...sent) => real(...sent).then(() => { window.fetch = real; throw new TypeError(); }); }"""
    )
    said = await save(page)
    assert ("it is not known whether this was saved" in said, "Nothing was saved" in said) == (True, False)
    await page.uncheck("[name=completed]")
    outcome = "Saved as revision 2." if editing else "Submission 1 is added."
    assert f"was saved. {outcome} The values of this try were not saved." in await save(page)
    await page.check("[name=completed]")
    assert await save(page) == outcome
    [stored] = await api.items("/api/forms/visits/submissions")
    assert (stored["revision"], json.dumps(stored["answers"]).count("a.png")) == (1 + editing, 1)
