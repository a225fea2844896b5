"""Sources in ODK Central, against a stand-in."""

import pytest
from aiohttp import web

from formrelay.base.clock import MINUTE
from tests.support.api import multipart
from tests.support.central import EMAIL, PASSWORD, instance, xform
from tests.support.tool import Bucket


@pytest.mark.only_on("sqlite", "postgres")
async def test_records_come_oldest_first_and_edits_reviews_and_late_files_follow(api, receiver, central, add):
    for key in "abcde":
        central.submit(key, name=key.upper(), depth=3, photo=f"{key} é.jpg")
    central.attach("a", "a é.jpg", b"picture a")
    source = await add(central)
    stored = await source.submissions()
    assert (list(stored), stored["a"]["by"]) == (list("abcde"), "Phone 7")
    assert (await api.get("/api/forms/wells"))["questions"][-1]["key"] == "_review_state"
    await api.edit(stored["b"], depth="4")
    await api.add_destination(receiver.url, "wells", events=["modified"])

    central.edit("b", name="B1", depth=3)
    central.edit("b", name="B2", depth=3)
    central.review("a", "approved")
    central.requests.clear()
    assert (await source.round())["last_round"]["changed"] == 2
    assert (await source.submissions())["b"]["answers"] == {"name": "B2", "depth": "4", "_review_state": "edited"}
    assert not [each for each in central.requests if each.endswith(".jpg")]
    central.attach("c", "c é.jpg", b"picture c")
    await source.full_round()
    assert await source.photos() == {"a": b"picture a", "c": b"picture c", "d": None, "e": None}
    assert receiver.summaries() == [("modified", "a", 2), ("modified", "b", 3), ("modified", "c", 2)]
    assert [(await source.submissions())[key]["modified_by"] for key in "abc"] == ["Reviewer", "Editor", None]


async def test_each_record_is_read_with_its_own_version_also_after_an_edit(api, central, add):
    central.versions = {"": xform("", ["name"]), "3": xform("3", ["name", "use"])}
    central.media["3"] = {"logo.png": b"logo", "absent.png": None}
    central.submit("a", "", name="A")
    central.submit("b", "", name="B")
    central.edit("b", "3", name="B")
    source = await add(central)
    assert [each["form_version"] for each in (await source.submissions()).values()] == [1, 2]
    assert [each["media"] for each in await api.items("/api/forms/wells/versions")] == [[], ["logo.png"]]

    def deploy_meanwhile(request):
        if ".svc" in request.path and "4" not in central.versions:
            central.versions["4"] = xform("4", ["name", "use", "more"])
            central.submit("c", "4", name="C")

    central.interfere = deploy_meanwhile
    await source.round()
    assert (await source.submissions())["c"]["form_version"] == 3


async def test_a_quiet_round_is_cheap_and_a_late_commit_is_still_found(central, add):
    for number in range(30):
        central.submit(f"s{number}", name="A")
    source = await add(central)
    central.requests.clear()
    await source.round()
    assert len(central.requests) <= 3
    await source.server.advance(11 * MINUTE)
    central.submit("newest", name="A")
    await source.round()
    central.submit("slow", earlier=2 * MINUTE, name="A")
    central.sessions.clear()
    shown = await source.round()
    assert (shown["last_round"]["full"], shown["last_round"]["new"], shown["state"]) == (False, 1, "idle")


async def test_deleted_records_are_listed_or_deleted_and_only_the_sources_own_come_back(api, receiver, central, add):
    for key in "abc":
        central.submit(key, name=key)
    source = await add(central)
    await api.add_destination(receiver.url, "wells")
    await api.post("/api/destinations/1/backfill")
    await api.delete(f"/api/submissions/{(await source.submissions())['c']['id']}")
    central.delete("a")
    assert ((await source.round())["gone_ids"], list(await source.submissions())) == (["a"], ["a", "b"])
    central.restore("a")
    assert (await source.full_round())["gone"] == 0
    await api.patch(source.path, {"delete": True})
    await source.shown()
    central.delete("a")
    central.delete("c")
    assert ((await source.round())["last_round"]["deleted"], list(await source.submissions())) == (1, ["b"])
    central.restore("a")
    central.restore("c")
    central.edit("c", name="edited")
    await source.server.advance(15 * MINUTE)
    assert await source.answers("name") == {"b": "b", "a": "a"}
    assert [event for event, key, _ in receiver.summaries() if key == "a"] == ["created", "deleted", "created"]


async def test_a_listing_that_ends_early_makes_no_record_gone(central, add):
    for key in "abcde":
        central.submit(key, name=key)
    source = await add(central)

    def purge(request):
        central.submissions.pop(request.query.get("$skiptoken"), None)

    central.interfere = purge
    shown = await source.full_round(delete=True)
    assert (shown["last_round"]["complete"], shown["gone"], len(await source.submissions())) == (False, 0, 5)


async def test_a_file_on_another_host_is_fetched_without_the_token_and_under_the_address_rule(server, central, add):
    async with Bucket() as central.bucket:
        central.submit("a", photo="a.jpg")
        central.attach("a", "a.jpg", b"picture")
        await server.restart(allow=(central.origin.removeprefix("http://"),))
        source = await add(central)
        [problem] = (await source.shown())["problems"]
        assert ("--allow" in problem["detail"], problem["refused"], central.bucket.requests) == (True, False, [])
        await server.restart(allow=("127.0.0.1",))
        assert (await source.full_round())["problems"] == []
        assert (await source.photos(), central.bucket.authorizations) == ({"a": b"picture"}, [None])


async def test_a_server_with_no_query_options_audits_or_lists_of_files_is_pulled(central, add):
    def refuse(request):
        if {"$select", "$count"} & set(request.query) or request.path.endswith("/audits"):
            return web.Response(status=501)
        return web.Response(status=404) if request.path.endswith("/attachments") else None

    central.interfere = refuse
    for key in "abc":
        central.submit(key, name=key, photo="a.jpg")
    central.attach("a", "a.jpg", b"picture")
    source = await add(central)
    central.edit("a", name="edited", photo="a.jpg")
    assert (await source.round())["problems"] == []
    assert await source.answers("name") == {"a": "edited", "b": "b", "c": "c"}
    assert await source.photos() == {"a": b"picture", "b": None, "c": None}


async def test_an_encrypted_form_is_refused_with_the_reason(api, central):
    central.key_id = 4
    reply = await api.send("POST", "/api/sources", central.source)
    assert (reply.status, "encrypted" in reply.detail, await api.items("/api/sources")) == (422, True, [])


async def test_an_uploaded_form_is_filled_and_its_imported_records_are_adopted(api, central, add):
    await api.post("/api/forms", data=multipart(("file", "wells.xml", xform().encode()), key="mine"))
    xml = {"Content-Type": "text/xml"}
    await api.post("/api/forms/mine/submissions", data=instance("a", name="A"), headers=xml)
    central.submit("a", name="A")
    source = await add(central, form="mine")
    assert [(each["key"], each["revision"]) for each in (await source.submissions()).values()] == [("a", 1)]
    central.review("a", "rejected")
    await source.round()
    assert await source.answers("_review_state") == {"a": "rejected"}


async def test_pull_central_prints_a_summary(run, central):
    central.submit("a", name="A")
    finished = await run(
        "pull", "central", f"{central.url}/submissions", CENTRAL_EMAIL=EMAIL, CENTRAL_PASSWORD=PASSWORD
    )
    assert (finished.status, finished.counts, finished.json["form"]) == (0, (1, 0, 0, 0), "wells")
