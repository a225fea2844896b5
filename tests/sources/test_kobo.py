"""Sources in KoboToolbox, against a stand-in."""

import json
import re

import pytest
from aiohttp import web

from formrelay.base.clock import MINUTE
from tests.support.api import multipart
from tests.support.field_forms import xlsform
from tests.support.kobo import UID, asset, record

FORM = f"/api/forms/{UID}"


def text(name):
    return {"type": "text", "name": name, "label": [name.title()]}


def select_from(name):
    return {"type": f"select_one_from_file {name}.csv", "name": name, "label": [name.title()]}


async def test_a_file_that_comes_after_its_record_is_an_edit(server, api, receiver, kobo, add):
    kobo.records = [record(number, photo="a.jpg") for number in range(1, 9)]
    kobo.attach(kobo.records[0], "a.jpg", b"first")
    source = await add(kobo)
    await api.add_destination(receiver.url, UID, events=["modified"])
    kobo.attach(kobo.records[5], "a.jpg", b"late")
    await server.advance(15 * MINUTE)
    assert {key: photo for key, photo in (await source.photos()).items() if photo} == {"1": b"first", "6": b"late"}
    assert receiver.summaries() == [("modified", "6", 2)]


async def test_a_file_that_kobo_deletes_stays_unless_deletions_are_followed(api, kobo, add):
    kobo.records = [kobo.attach(record(number, photo="a.jpg"), "a.jpg", b"picture") for number in (1, 2)]
    source = await add(kobo)
    kobo.records[0]["_attachments"][0]["is_deleted"] = True
    assert (await source.full_round())["last_round"]["changed"] == 0
    kobo.records[1]["_attachments"][0]["is_deleted"] = True
    await source.full_round(changes={"delete": True})
    assert await source.photos() == {"1": b"picture", "2": None}


async def test_every_deployed_version_is_published_and_no_draft(api, kobo, add):
    kobo.deploy(asset("v2", more=[text("age")]))
    kobo.deploy(asset("v3"))
    kobo.asset |= asset("draft", more=[text("idea")])
    kobo.records = [record(1), record(2, age="7", __version__="v2"), record(3, __version__="v3")]
    source = await add(kobo)
    assert [each["source_version"] for each in await api.items(f"{FORM}/versions")] == ["v1", "v2", "v3"]
    assert [each["form_version"] for each in (await source.submissions()).values()] == [1, 2, 3]


async def test_a_bad_choice_file_is_listed_and_replaced_media_and_pictures_come(api, kobo, add):
    kobo.deploy(asset(more=[select_from("town"), select_from("river")]))
    kobo.put_medium("town.csv", "name,label\nthies,Thiès\n".encode("latin-1"))
    kobo.put_medium("river.csv", b"name,label\nold,Old\n")
    kobo.put_medium("river.csv", b"name,label\nnile,Nile\n")
    kobo.put_medium("logo.png", b"picture")
    kobo.records = [record(1, town="thies")]
    source = await add(kobo)
    [problem] = (await source.shown())["problems"]
    assert ("town.csv" in problem["place"], "UTF-8" in problem["detail"]) == (True, True)
    assert await source.answers("town") == {"1": "thies"}
    assert (await api.get(FORM))["questions"][4]["options"][0]["text"] == "Nile"
    kobo.put_medium("town.csv", "name,label\nthies,Thiès\n".encode())
    assert (await source.round())["problems"] == []
    assert sorted((await api.items(f"{FORM}/versions"))[-1]["media"]) == ["logo.png", "river.csv", "town.csv"]


async def test_an_approval_is_by_the_reviewer_and_an_edit_by_nobody(api, receiver, kobo, add):
    kobo.records = [record(1), record(2)]
    source = await add(kobo)
    await api.edit((await source.submissions())["1"], name="Corrected")
    await api.add_destination(receiver.url, UID, events=["modified"])
    kobo.records = [record(1, status="approved"), record(2, "B", 1)]
    await source.round()
    assert [re.search(rb'"ModifiedBy": ?("\w+"|null)', each.body)[1] for each in receiver.requests] == [
        b'"supervisor"',
        b"null",
    ]
    assert await source.answers("name") == {"1": "Corrected", "2": "B"}


@pytest.mark.only_on("sqlite", "postgres")
async def test_what_came_earlier_is_adopted_with_no_event_and_no_change_of_the_newest_version(api, receiver, kobo, add):
    kobo.deploy(asset("v2", group="moved", more=[text("dropped")]))
    kobo.deploy(asset("v3", more=[text("age")]))
    await api.post("/api/forms", data=multipart(("file", "a.json", json.dumps(kobo.asset).encode()), key="mine"))
    await api.add_destination(receiver.url, "mine", when='age != "x"')
    kobo.records = [
        kobo.attach(record(1, photo="a.jpg"), "a.jpg", b"picture"),
        record(2, __version__="v2", dropped="x"),
    ]
    for each in kobo.records:
        await api.post("/api/forms/mine/submissions?from=kobo", each)
    before = await api.get("/api/forms/mine")
    source = await add(kobo, form="mine")
    assert [each["key"] for each in await api.items("/api/forms")] == ["visits", "mine"]
    assert (await source.shown())["last_round"]["known"] == 2
    assert (await source.photos(), len(receiver.requests), await api.items("/api/alerts")) == ({"1": b"picture"}, 2, [])
    assert await api.get("/api/forms/mine") | {"version": 1, "phone_version": 1} == before
    assert [each["source_version"] for each in await api.items("/api/forms/mine/versions")] == ["v3", "v1", "v2", "v3"]

    late_copy = kobo.records[0]
    kobo.records[0] = record(1, "Edited", 1, photo="a.jpg", _attachments=late_copy["_attachments"])
    await source.round()
    assert (await api.post("/api/forms/mine/submissions?from=kobo", late_copy))["revision"] == 2
    assert await source.photos() == {"1": b"picture"}


async def test_only_what_the_source_has_listed_can_be_deleted(api, kobo, add):
    kobo.records = [record(1), record(2)]
    source = await add(kobo, delete=True)
    await api.post(f"{FORM}/submissions?from=kobo", record(900))
    await api.submit("3", UID, name="Typed in")
    kobo.records = [record(2), record(3), record(4)]
    [problem] = (await source.full_round())["problems"]
    assert problem["place"] == "Kobo record 3"
    kobo.records = [record(2), record(4)]
    assert (await source.full_round())["problems"] == []
    assert list(await source.submissions()) == ["2", "900", "3", "4"]


async def test_a_quiet_round_is_cheap_and_an_id_that_commits_late_is_still_found(kobo, add):
    kobo.records = [record(number) for number in range(1, 41) if number != 30]
    source = await add(kobo)
    kobo.requests.clear()
    await source.round()
    assert len(kobo.requests) <= 3
    kobo.records.insert(29, record(30))
    kobo.records.append(record(41))
    last = (await source.round())["last_round"]
    assert (last["full"], last["new"]) == (False, 2)


async def test_one_record_that_cannot_be_had_stops_no_other_and_is_tried_again(server, kobo, add):
    await server.restart(limits=type(server.settings.limits)(answers_bytes=2000))
    kobo.records = [kobo.attach(record(1, photo="a.jpg"), "a.jpg", b"picture"), record(2, "x" * 3000), record(3)]
    kobo.interfere = lambda request: web.Response(status=500) if "attachments" in request.path else None
    source = await add(kobo)
    assert [each["place"] for each in (await source.shown())["problems"]] == ["Kobo record 1", "Kobo record 2"]
    assert list(await source.submissions()) == ["3"]
    kobo.interfere = lambda request: None
    assert [each["place"] for each in (await source.round())["problems"]] == ["Kobo record 2"]
    assert await source.photos() == {"1": b"picture"}


async def test_a_file_that_keeps_failing_raises_an_alert_and_hides_no_refused_key(server, api, kobo, add):
    kobo.records = [kobo.attach(record(1, photo="a.jpg"), "a.jpg", b"picture"), record(2, photo="never.jpg")]
    kobo.interfere = lambda request: web.Response(status=500) if "attachments" in request.path else None
    source = await add(kobo)
    await server.advance(25 * MINUTE)
    assert ((await source.shown())["state"], await api.items("/api/alerts")) == ("idle", [])
    await server.advance(10 * MINUTE)
    [alert], shown = await api.items("/api/alerts"), await source.shown()
    assert (alert["kind"], shown["state"], "record 1" in shown["last_error"]) == ("source", "failing", True)
    key, kobo.token = kobo.token, "changed"
    await source.round()
    assert sum("401" in each["text"] for each in await api.items("/api/alerts")) == 1
    kobo.token, kobo.interfere = key, lambda request: None
    assert ((await source.full_round())["state"], len(await api.items("/api/alerts"))) == ("idle", 3)
    assert await source.photos() == {"1": b"picture", "2": None}


async def test_the_list_of_versions_says_which_is_deployed_if_the_asset_does_not(api, kobo, add):
    kobo.asset = asset("v2", more=[text("idea")])
    source = await add(kobo)
    assert [each["source_version"] for each in await api.items(f"{FORM}/versions")] == ["v1"]
    kobo.versions["v2"] = kobo.asset["content"]
    await source.round()
    assert [each["source_version"] for each in await api.items(f"{FORM}/versions")] == ["v1", "v2"]


async def test_kobos_state_wins_when_edits_between_two_rounds_were_never_seen(api, kobo, add):
    kobo.records = [record(1, "First")]
    source = await add(kobo)
    for name, edit in ("Fourth", 3), ("First", 7), ("Fourth", 3):
        kobo.records = [record(1, name, edit)]
        await source.full_round()
        assert await source.answers("name") == {"1": name}
    for late_copy in record(1, "Second", 1), record(1, "Sixth", 5), record(1, "Fourth", 3, status="on_hold"):
        await api.post(f"{FORM}/submissions?from=kobo", late_copy)
        await source.full_round()
        assert (await source.answers("name"), await source.answers("_validation_status")) == (
            {"1": "Fourth"},
            {"1": None},
        )


async def test_without_files_a_record_links_to_kobo(kobo, add):
    kobo.records = [kobo.attach(record(1, photo="a.jpg"), "a.jpg", b"picture")]
    source = await add(kobo, files=False)
    assert (await source.answers("photo"))["1"][0]["url"].startswith(kobo.url)
    await source.full_round(changes={"files": True})
    assert await source.photos() == {"1": b"picture"}


@pytest.mark.only_on("sqlite", "postgres")
@pytest.mark.parametrize(("change", "keys"), [({}, ["3"]), ({"when": ""}, ["2", "3"])])
async def test_a_destination_that_loses_a_question_waits_and_then_gets_what_it_missed(
    server, api, receiver, kobo, add, change, keys
):
    kobo.deploy(asset(more=[text("age")]))
    kobo.records = [record(1, age="7")]
    source = await add(kobo)
    held = await api.add_destination(receiver.url, UID, when='age = "7" or name = "C"')
    path = f"/api/destinations/{held['id']}"
    kobo.deploy(asset("v2"))
    kobo.records += [record(2, __version__="v2"), record(3, "C", __version__="v2"), record(4, age="7")]
    await source.round()
    [alert] = await api.items("/api/alerts")
    assert (alert["kind"], "drops age" in alert["text"], len(await source.submissions())) == ("source", True, 4)
    assert (await api.post(f"{path}/backfill"))["queued"] == 1
    await server.restart()
    assert ([key for _, key, _ in receiver.summaries()], (await api.get(path))["held_from_version"]) == (["4", "1"], 2)
    for unrelated in {"name": "Other"}, {"name": "Other"}, {"timeout": 9, "auth": {"bearer": "new"}}:
        assert (await api.patch(path, unrelated))["held_from_version"] == 2
    assert (await api.patch(path, change))["held_from_version"] is None
    await server.until_idle()
    assert receiver.summaries()[2:] == [("created", key, 1) for key in keys]


async def test_a_form_that_was_uploaded_as_an_xlsform_is_filled_and_no_record_is_stored_twice(api, run, kobo):
    sheet = xlsform("type | name | label \n begin_group | visit | V \n text | name | Name \n end_group | | ")
    await api.post("/api/forms", data=multipart(("file", "mine.xlsx", sheet), key="mine"))
    kobo.records = [record(1), record(2)]
    await api.post("/api/forms/mine/submissions?from=kobo", kobo.records[0])
    assert (await run("pull", "kobo", kobo.url, "--form", "mine")).counts == (1, 0, 1, 0)
    assert (await run("pull", "kobo", kobo.url)).counts == (0, 0, 2, 0)
    assert [each["key"] for each in await api.items("/api/forms")] == ["visits", "mine"]
