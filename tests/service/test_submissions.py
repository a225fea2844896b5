"""Submitting, editing and deleting."""

import asyncio
import base64
import json

import pytest
from aiohttp import web

from formrelay.base.clock import MINUTE, iso
from tests.support.api import VISITS, multipart

SUBMIT = "/api/forms/visits/submissions"


def stored_files(server):
    return [path for path in (server.settings.storage.data_dir / "files").glob("??/*") if path.is_file()]


def inline(content, name="a.txt"):
    return {"name": name, "base64": base64.b64encode(content).decode()}


async def test_a_key_with_the_same_content_returns_the_stored_submission_and_sends_nothing(server, api, receiver):
    await api.add_destination(receiver.url)
    document = {"key": "k", "answers": {"note": "x", "status": "safe", "photo": inline(b"1")}}
    replies = await asyncio.gather(*(api.send("POST", SUBMIT, document) for _ in range(10)))
    reordered = {"answers": dict(reversed(document["answers"].items())), "key": "k"}
    replies.append(await api.send("POST", SUBMIT, data=json.dumps(reordered, indent=2)))
    await server.until_idle()
    assert sorted(reply.status for reply in replies) == [200] * 10 + [201]
    assert len({reply.body for reply in replies}) == len(receiver.requests) == len(stored_files(server)) == 1


@pytest.mark.parametrize(
    "other", [{"answers": {"note": "y"}}, {"completed": True}, {"answers": {"note": "x", "status": None}}]
)
async def test_a_key_with_other_content_is_a_conflict(api, other):
    document = {"key": "k", "answers": {"note": "x"}}
    await api.post(SUBMIT, document)
    assert (await api.send("POST", SUBMIT, document | other)).status == 409


async def test_a_key_stays_known_after_an_edit_a_new_version_and_deletion(api):
    visit = await api.submit("k", note="x")
    await api.edit(visit, note="y")
    await api.publish(questions=VISITS["questions"][:1])
    assert await api.submit("k", note="x") == visit | {"revision": 2}
    await api.delete(f"/api/submissions/{visit['id']}")
    assert (await api.submit("k", note="x"))["id"] == visit["id"]
    assert await api.items(SUBMIT) == []
    assert (await api.submit())["respondent_id"] == 2


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            {"answers": {"photo": inline(b"1"), "nots": "x"}},
            'answers: there is no question "nots". Did you mean "note"?',
        ),
        ({"answers": {"status": "unsfe"}}, 'answers.status: there is no option "unsfe". Did you mean "unsafe"?'),
        ({"answers": {"note": ["x"]}}, "answers.note: expected text, but got a list."),
        ({"answers": {"photo": "a.jpg"}}, 'the file "a.jpg" was not sent'),
        ({"answers": {}, "form_version": 2}, "form_version: the form has no version 2"),
        ({"answers": {}, "submitted_at": "today"}, "submitted_at"),
        ({"note": "x"}, 'no "answers"'),
        ('{"answers": {"note": "x", "note": "y"}}', '"note" twice'),
        ('{"answers":\n {,}}', "line 2, column 3"),
        ("", "not JSON"),
    ],
)
async def test_a_bad_submission_is_refused_with_its_place_and_nothing_is_stored(server, api, body, words):
    reply = await api.send("POST", SUBMIT, data=body if isinstance(body, str) else json.dumps(body))
    assert (reply.status, reply.json["status"]) == (422, 422)
    assert words in reply.detail
    assert (await api.items(SUBMIT), stored_files(server)) == ([], [])


async def test_any_text_survives_in_answers_keys_and_names(api, receiver):
    odd = "a\0b\uffff\r\n'\"; 🔒"
    await api.add_destination(receiver.url, data="simple")
    await api.post(SUBMIT, {"key": odd * 500, "by": odd, "answers": {"note": odd}})
    [request] = await receiver.wait_for(1)
    respondent = request.json["Respondent"]
    assert (respondent["SubmissionKey"], respondent["SubmittedBy"], request.json["Answers"]["note"]) == (
        odd * 500,
        odd,
        odd,
    )


async def test_files_come_as_parts_of_a_multipart_request(api):
    large = bytes(range(256)) * 2000
    document = json.dumps({"answers": {"photo": ["relevé 1.bin", "empty.txt"]}})
    parts = multipart(("file", "relevé 1.bin", large, "image/png"), ("other", "empty.txt", b""), submission=document)
    visit = await api.post(SUBMIT, data=parts)
    first, second = (await api.get(f"/api/submissions/{visit['id']}"))["answers"]["photo"]
    assert (first["name"], first["type"], first["size"], second["size"]) == ("relevé 1.bin", "image/png", len(large), 0)
    assert [(await api.send("GET", file["url"])).body for file in (first, second)] == [large, b""]


async def test_a_partial_response_is_completed_by_an_edit(server, api, receiver):
    await api.add_destination(receiver.url, when="Completed")
    visit = await api.post(SUBMIT, {"key": "v", "answers": {}, "completed": False})
    await api.patch(f"/api/submissions/{visit['id']}", {"completed": True})
    await server.until_idle()
    assert receiver.summaries() == [("created", "v", 2)]


async def test_an_edit_replaces_what_it_names_and_records_who_when_and_why(server, api):
    visit = await api.submit(status="safe", note="x", photo=inline(b"1"))
    path = f"/api/submissions/{visit['id']}"
    await server.advance(MINUTE)
    edit = {"answers": {"note": None, "status": "unsafe"}, "by": "the office", "comment": "phoned", "revision": 1}
    assert await api.patch(path, edit) == visit | {"revision": 2}
    first, second = await api.items(f"{path}/revisions")
    assert (first["answers"]["note"], first["modified_at"]) == ("x", None)
    assert (list(second["answers"]), second["answers"]["status"]) == (["status", "photo"], "unsafe")
    assert (second["modified_by"], second["comment"], second["modified_at"]) == (
        "the office",
        "phoned",
        iso(server.clock.now()),
    )
    assert await api.get(path, revision=1) == first
    assert (await api.send("GET", f"{path}?revision=3")).status == 404


async def test_an_edit_that_changes_nothing_makes_no_revision(server, api):
    visit = await api.submit(status="safe", photo=inline(b"1"))
    shown = await api.get(f"/api/submissions/{visit['id']}")
    for answers in (shown["answers"], {"note": " "}, {"photo": inline(b"1")}):
        assert await api.edit(visit, **answers) == visit
    assert len(stored_files(server)) == 1


async def test_of_edits_that_race_from_one_revision_one_wins_and_without_one_none_is_lost(api):
    visit = await api.submit()
    path = f"/api/submissions/{visit['id']}"
    replies = await asyncio.gather(
        *(api.send("PATCH", path, {"answers": {"note": str(n)}, "revision": 1}) for n in range(5))
    )
    assert sorted(reply.status for reply in replies) == [200, 409, 409, 409, 409]
    await asyncio.gather(api.edit(visit, note="both"), api.edit(visit, status="safe"))
    assert (await api.get(path))["answers"] == {"status": "safe", "note": "both"}


async def test_deletion_erases_answers_files_and_replies_and_discards_what_is_undelivered(server, api, receiver):
    receiver.reply = lambda request: web.Response(
        status=503, text="" if request.summary[0] == "deleted" else "ERASE-ME"
    )
    await api.add_destination(receiver.url)
    visit = await api.post(
        SUBMIT, {"by": "ERASE-ME", "answers": {"note": "ERASE-ME" * 2000, "photo": inline(b"ERASE-ME")}}
    )
    path = f"/api/submissions/{visit['id']}"
    await api.patch(path, {"answers": {"note": "ERASE-ME too"}, "comment": "ERASE-ME", "by": "ERASE-ME"})
    await server.until_idle()
    await api.delete(path)
    await server.advance(MINUTE // 2)

    deliveries = await api.items("/api/deliveries", submission=visit["id"])
    assert [(each["event"], each["state"]) for each in deliveries] == [
        ("created", "discarded"),
        ("modified", "discarded"),
        ("deleted", "pending"),
    ]
    assert (await api.get(f"/api/deliveries/{deliveries[0]['id']}"))["attempts"][0]["response"] is None
    for method, address in (("GET", path), ("GET", f"{path}/revisions"), ("PATCH", path), ("DELETE", path)):
        assert (await api.send(method, address, {} if method == "PATCH" else None)).status == 404
    on_disk = [each for each in server.settings.storage.data_dir.rglob("*") if each.is_file()]
    assert [each.name for each in on_disk if b"ERASE-ME" in each.read_bytes()] == []


async def test_a_reply_that_comes_after_the_deletion_is_not_stored(server, api, receiver):
    async def delete_first(request):
        if request.summary[0] == "created":
            await api.delete(f"/api/submissions/{request.json['Respondent']['SubmissionID']}")
        return web.Response(text="an echo of the answers")

    receiver.reply = delete_first
    await api.add_destination(receiver.url)
    await api.submit("v")
    await server.until_idle()
    assert receiver.summaries() == [("created", "v", 1), ("deleted", "v", 2)]
    assert (await api.get(f"/api/deliveries/{receiver.requests[0].id}"))["attempts"][0]["response"] is None


async def test_replies_to_the_news_of_a_deletion_are_kept_only_until_it_is_delivered(server, api, receiver):
    await api.add_destination(receiver.url)
    visit = await api.submit()
    await server.until_idle()
    statuses = iter([500, 200])
    receiver.reply = lambda request: web.Response(status=next(statuses), text="the removed row: ERASE-ME")
    await api.delete(f"/api/submissions/{visit['id']}")
    await server.until_idle()
    path = f"/api/deliveries/{receiver.requests[1].id}"
    assert "ERASE-ME" in (await api.get(path))["attempts"][0]["response"]
    await server.advance(MINUTE)
    assert [(each["status"], each["response"]) for each in (await api.get(path))["attempts"]] == [
        (500, None),
        (200, None),
    ]
    on_disk = [each for each in server.settings.storage.data_dir.rglob("*") if each.is_file()]
    assert [each.name for each in on_disk if b"ERASE-ME" in each.read_bytes()] == []


async def test_a_list_comes_in_pages_oldest_first(api):
    for key in "abcde":
        await api.submit(key)
    first = await api.get(SUBMIT, limit=3)
    second = await api.get(SUBMIT, limit=2, after=first["next"])
    assert ("".join(each["key"] for each in first["items"] + second["items"]), second["next"]) == ("abcde", None)
    for query in ("limit=0", "limit=1001", "after=x"):
        reply = await api.send("GET", f"{SUBMIT}?{query}")
        assert (reply.status, reply.detail.split(":")[0]) == (422, query.split("=")[0])
