"""Ids, edits and pieces of XML instances."""

import pytest

from formrelay.base.clock import MINUTE, SECOND
from formrelay.store.backup import back_up, restore
from tests.field_tools.phone import Phone, instance
from tests.support.api import multipart
from tests.support.server import Server

SUBMISSIONS = "/api/forms/wells/submissions"
TWO_FILES = instance(name="North", photo="a.jpg", sketch="b.jpg")


def events(documents):
    return [(each["Event"], each["Respondent"]["Revision"]) for each in documents]


def sizes(document):
    return [document["Answers"][key][0]["size"] for key in ("photo", "sketch") if key in document["Answers"]]


async def test_the_api_takes_an_instance_whatever_its_root_and_returns_it_as_it_came(api, phone):
    xml = '<?xml version="1.0" encoding="UTF-16"?><x:other xmlns:x="urn:x" version="99"><x:name>Été</x:name></x:other>'
    sent = xml.encode("utf-16")
    stored = await api.post(SUBMISSIONS, data=sent, headers={"Content-Type": "application/xml"})
    assert (await api.get(f"/api/submissions/{stored['id']}"))["answers"] == {"name": "Été"}
    assert (await api.send("GET", f"/api/submissions/{stored['id']}/original")).body == sent


async def test_a_file_is_found_by_its_field_where_its_file_name_differs(api, phone, delivered):
    parts = ("xml_submission_file", "i.xml", instance(photo="a.jpg")), ("a.jpg", "upload.tmp", b"123")
    await api.post(SUBMISSIONS, data=multipart(*parts))
    assert sizes((await delivered())[0]) == [3]


async def test_an_instance_without_an_id_is_always_new(phone, delivered):
    await phone.submit(instance("any text"))
    for _ in range(2):
        await phone.submit(instance(None, replaces="any text", name="North"))
    assert events(await delivered()) == [("created", 1)] * 3


async def test_by_is_the_username_under_any_name_or_else_the_device(phone, delivered):
    await phone.submit(instance("uuid:1", collector="amina"))
    await phone.submit(instance("uuid:2"))
    assert [each["Respondent"]["SubmittedBy"] for each in await delivered()] == ["amina", "collect:abc"]


@pytest.mark.only_on("sqlite", "postgres")
async def test_only_the_newest_id_can_be_edited_and_every_id_stays_known(phone, delivered):
    first, second = instance("uuid:1", name="A", extra="x"), instance("uuid:2", "uuid:1", name="B")
    for xml in (first, second, first, second):
        await phone.submit(xml)
    assert (await phone.post(instance("uuid:3", "uuid:1", name="C"))).status == 409
    assert (await phone.post(instance("uuid:1", name="B"))).status == 409
    documents = await delivered()
    assert events(documents) == [("created", 1), ("modified", 2)]
    assert [each["Answers"] for each in documents] == [{"name": "A", "extra": "x"}, {"name": "B"}]


async def test_an_edit_that_changes_nothing_still_gives_the_newest_id(phone, delivered):
    await phone.submit(instance("uuid:1", name="A"))
    await phone.submit(instance("uuid:2", "uuid:1", name="A"))
    assert (await phone.post(instance("uuid:3", "uuid:1", name="B"))).status == 409
    await phone.submit(instance("uuid:3", "uuid:2", name="B"))
    assert events(await delivered()) == [("created", 1), ("modified", 2)]


async def test_an_edit_of_an_unknown_id_is_a_new_submission(phone, delivered):
    await phone.submit(instance("uuid:2", "uuid:1", name="A"))
    assert events(await delivered()) == [("created", 1)]


async def test_an_edit_keeps_the_files_that_it_still_names(phone, delivered):
    await phone.submit(TWO_FILES, {"a.jpg": b"1", "b.jpg": b"22"})
    await phone.submit(instance("uuid:2", "uuid:1", sketch="b.jpg"))
    assert [sizes(each) for each in await delivered()] == [[1, 2], [2]]


async def test_nothing_brings_a_deleted_submission_back(api, phone, delivered):
    await phone.submit(TWO_FILES)
    [created] = await delivered()
    await api.delete(f"/api/submissions/{created['Respondent']['SubmissionID']}")
    await phone.submit(TWO_FILES, {"a.jpg": b"1"})
    await phone.submit(instance("uuid:2", "uuid:1", name="B"))
    await phone.submit(instance("uuid:3", "uuid:2", name="C"))
    assert await api.items(SUBMISSIONS) == []
    assert events(await delivered()) == [("created", 1), ("deleted", 2)]


async def test_a_submit_token_changes_only_what_came_through_it(server, api, phone, delivered):
    other, edit = Phone(server, (await api.new_token("submit")).token), instance("uuid:2", "uuid:1", name="B")
    await phone.submit(TWO_FILES)
    await other.submit(TWO_FILES)
    for xml, files in ((edit, {}), (TWO_FILES, {"a.jpg": b"1"}), (TWO_FILES, {"unnamed.jpg": b"1"})):
        assert (await other.post(xml, files)).status == 403
    await Phone(server, api.token).submit(edit)
    assert events(await delivered()) == [("created", 1), ("modified", 2)]


async def test_pieces_are_stored_at_once_and_delivered_as_one_when_the_last_comes(api, phone, delivered):
    await phone.submit(TWO_FILES, {"a.jpg": b"1"}, incomplete=True)
    assert (len(await api.items(SUBMISSIONS)), await delivered()) == (1, [])
    await phone.submit(TWO_FILES, {"b.jpg": b"22"})
    # A phone that missed the last reply starts again.
    await phone.submit(TWO_FILES, {"a.jpg": b"1"}, incomplete=True)
    await phone.submit(TWO_FILES, {"b.jpg": b"22"})
    documents = await delivered()
    assert (events(documents), sizes(documents[0])) == ([("created", 1)], [1, 2])


@pytest.mark.only_on("sqlite", "postgres")
async def test_pieces_wait_15_minutes_from_the_latest_across_a_restart_and_a_later_file_is_a_revision(
    server, phone, delivered
):
    await phone.submit(TWO_FILES, incomplete=True)
    await server.advance(10 * MINUTE)
    await phone.submit(TWO_FILES, {"a.jpg": b"1"}, incomplete=True)
    await server.restart()
    await server.advance(15 * MINUTE - 10 * SECOND)
    assert await delivered() == []
    await server.advance(10 * SECOND)
    [created] = await delivered()
    assert (sizes(created), created["Answers"]["sketch"][0]["name"]) == ([1, None], "b.jpg")
    await phone.submit(TWO_FILES, {"b.jpg": b"22"})
    documents = await delivered()
    assert (events(documents), sizes(documents[1])) == ([("created", 1), ("modified", 2)], [1, 2])


async def test_pieces_awaited_in_a_backup_are_renumbered_once_for_all_who_must_drop_them(
    api, phone, receiver, storage, new_storage, tmp_path
):
    for path in ("a", "b"):
        await api.add_destination(f"{receiver.url}/{path}", "wells", data="simple", when="name = 'South'")
    await phone.submit(TWO_FILES, incomplete=True)
    await back_up(storage, tmp_path / "backup")
    await restore(target := new_storage(), tmp_path / "backup")
    async with Server(target) as restored:
        await restored.advance(20 * MINUTE)
    told = sorted(events(request.json for request in receiver.requests))
    number = told[-1][1]
    assert told == [("created", 1), ("deleted", number), ("deleted", number), ("modified", number)]


async def test_awaited_pieces_are_delivered_before_an_edit(phone, delivered):
    await phone.submit(TWO_FILES, {"a.jpg": b"1"}, incomplete=True)
    await phone.submit(instance("uuid:2", "uuid:1", name="B"))
    assert events(await delivered()) == [("created", 1), ("modified", 2)]


async def test_a_later_piece_of_an_edit_replaces_a_file_of_the_same_name(phone, delivered):
    edit = instance("uuid:2", "uuid:1", name="B", photo="a.jpg", sketch="b.jpg")
    await phone.submit(TWO_FILES, {"a.jpg": b"1", "b.jpg": b"22"})
    await phone.submit(edit, {"a.jpg": b"1"}, incomplete=True)
    await phone.submit(TWO_FILES)
    await phone.submit(edit, {"b.jpg": b"4444"})
    assert [sizes(each) for each in await delivered()] == [[1, 2], [1, 4]]


async def test_files_that_no_answer_has_room_for_are_kept_once(api, phone):
    for content in (b"1", b"333", b"333"):
        await phone.submit(instance(photo="a.jpg"), {"a.jpg": content, "audit.csv": b"event"})
    [stored] = await api.items(SUBMISSIONS)
    others = await api.items(f"/api/submissions/{stored['id']}/original/files")
    assert stored["revision"] == 1
    assert sorted((each["name"], each["size"]) for each in others) == [("a.jpg", 3), ("audit.csv", 5)]
