"""Edits from the field: in any order, and beside the office's corrections."""

import json
import random
from itertools import permutations

import pytest

from tests.field_tools.phone import Phone, instance
from tests.support.api import multipart
from tests.support.console import Console
from tests.support.field_forms import xlsform
from tests.support.kobo import UID, asset, record

WELLS, VISITS = "/api/forms/wells/submissions", f"/api/forms/{UID}/submissions"


def edit(number, chain="uuid", **answers):
    return instance(f"{chain}:{number}", f"{chain}:{number - 1}" if number else None, **answers)


def copies(documents):
    """What a receiver holds after these events, by RespondentID."""
    held = {}
    for each in documents:
        held[each["Respondent"]["RespondentID"]] = None if each["Event"] == "deleted" else each["Answers"]
    return {number: answers for number, answers in held.items() if answers is not None}


def orders():
    """Every order of four records, and seeded orders of seven."""
    shuffler = random.Random(12)
    return [*permutations(range(4)), *(shuffler.sample(range(7), 7) for _ in range(4))]


async def content(api, file):
    return (await api.send("GET", file["url"])).body


async def test_edits_in_any_order_end_as_the_first_submission_with_the_newest_answers(api, phone, delivered):
    shuffler, expected = random.Random(7), {}
    for chain, order in enumerate(orders()):
        # Only the records that add or retake a photo bring it.
        retaken = shuffler.randrange(len(order))
        for number in [*order, shuffler.choice(order)]:
            files = {"a.jpg": b"x" * (number + 1)} if number in (0, retaken) else {}
            await phone.submit(edit(number, chain, name=f"{chain}.{number}", photo="a.jpg"), files)
        expected[f"{chain}:{order[0]}"] = (f"{chain}.{len(order) - 1}", retaken + 1)
    stored = await api.items(WELLS)
    assert {each["key"]: (each["answers"]["name"], each["answers"]["photo"][0]["size"]) for each in stored} == expected
    held = copies(await delivered())
    assert {number: (each["name"], each["photo"][0]["size"]) for number, each in held.items()} == {
        each["respondent_id"]: expected[each["key"]] for each in stored
    }


@pytest.mark.only_on("sqlite", "postgres")
@pytest.mark.parametrize("order", [(0, 2), (2, 0)])
async def test_a_link_keeps_the_corrections_and_files_of_both_and_deletes_the_second(api, phone, delivered, order):
    newest = edit(2, name="C", collector="wrong", photo="a.jpg", sketch="b.jpg", pad="x" * 300_000)
    sent = {0: (edit(0, name="A", extra="secret", photo="a.jpg"), {"a.jpg": b"1"}), 2: (newest, {"b.jpg": b"22"})}
    for number in order:
        await phone.submit(*sent[number])
    both = dict(zip(order, await api.items(WELLS), strict=True))
    await api.edit(both[0], photo=None)
    await api.edit(both[2], collector="right")
    await phone.submit(edit(1, name="B", photo="a.jpg"))
    [one] = await api.items(WELLS)
    assert (one["id"], one["answers"].keys()) == (both[order[0]]["id"], {"collector", "name", "sketch", "pad"})
    assert (one["answers"]["collector"], await content(api, one["answers"]["sketch"][0])) == ("right", b"22")
    assert f"submission {both[order[1]]['respondent_id']} was the same" in one["comment"]
    assert (await api.send("GET", f"/api/submissions/{one['id']}/original")).body == newest
    [late] = await api.items(f"/api/submissions/{one['id']}/original/files")
    assert await content(api, late) == edit(1, name="B", photo="a.jpg")
    assert copies(await delivered()).keys() == {one["respondent_id"]}
    await phone.submit(edit(3, name="D", collector="wrong", photo="a.jpg"))
    assert [each["answers"] for each in await api.items(WELLS)] == [{"collector": "right", "name": "D"}]


async def test_no_edit_is_lost_while_its_predecessor_is_missing(api, phone):
    for xml in (edit(0, name="A"), edit(2, name="C"), instance("fork", "uuid:1", name="D")):
        await phone.submit(xml)
    assert [each["answers"]["name"] for each in await api.items(WELLS)] == ["A", "C", "D"]


async def test_a_late_record_never_changes_what_came_through_another_token(server, api, phone):
    other = Phone(server, (await api.new_token("submit")).token)
    await other.submit(edit(2, name="theirs"))
    await other.submit(edit(1, "lone", name="theirs too"))
    await phone.submit(edit(0, name="A"))
    assert (await other.post(edit(1, name="B"))).status == 403
    await phone.submit(edit(1, name="B"))
    await phone.submit(edit(0, "lone", name="own"))
    assert [each["answers"]["name"] for each in await api.items(WELLS)] == ["theirs", "theirs too", "B", "own"]


async def test_a_late_record_does_not_bring_a_deleted_submission_back(api, phone):
    await phone.submit(edit(2, name="C"))
    await api.delete(f"/api/submissions/{(await api.items(WELLS))[0]['id']}")
    for number in (1, 0):
        await phone.submit(edit(number, name="A"))
    assert await api.items(WELLS) == []


async def test_corrections_and_redactions_stand_until_the_field_changes_that_answer(server, api, phone):
    files = {"a.jpg": b"face"}
    await phone.submit(edit(0, name="Amna", collector="secret", photo="a.jpg", depth=1), files)
    [stored] = await api.items(WELLS)
    await api.edit(stored, name="Amina", collector=None, photo=None)
    await phone.submit(edit(0, name="Amna", collector="secret", photo="a.jpg", depth=1), files)
    await phone.submit(edit(1, name="Amna", collector="secret", photo="a.jpg", depth=2), files)
    await phone.submit(edit(2, name="Aminata", collector="secret", photo="a.jpg", depth=2))
    *_, kept, clashed = await api.items(f"/api/submissions/{stored['id']}/revisions")
    assert (kept["answers"], kept["comment"]) == ({"name": "Amina", "depth": "2"}, None)
    assert (clashed["answers"], clashed["revision"]) == ({"name": "Aminata", "depth": "2"}, 4)
    assert "both changed name." in clashed["comment"]
    async with Console(server) as console:
        await console.welcome()
        assert "both changed name." in (await console.get(f"/submissions/{stored['id']}")).text


async def test_a_file_that_comes_late_stays_redacted(api, phone):
    await phone.submit(edit(0, name="A", photo="a.jpg"))
    await api.edit((await api.items(WELLS))[0], photo=None)
    await phone.submit(edit(0, name="A", photo="a.jpg"), {"a.jpg": b"face"})
    await phone.submit(edit(1, name="B", photo="a.jpg"), {"a.jpg": b"face"})
    assert [each["answers"] for each in await api.items(WELLS)] == [{"name": "B"}]


async def test_files_of_one_name_keep_their_questions_in_one_request_in_pieces_and_in_an_edit(api, phone):
    names = {"photo": "image.jpg", "sketch": "image.jpg"}
    parts = (("image.jpg", "image.jpg", each) for each in (b"1", b"22"))
    await phone.send("POST", "/submission", data=multipart(("xml_submission_file", "i.xml", edit(0, **names)), *parts))
    await phone.submit(edit(1, name="B", **names))
    await phone.submit(edit(0, "pieces", **names), {"image.jpg": b"1"}, incomplete=True)
    await phone.submit(edit(0, "pieces", **names), {"image.jpg": b"22"})
    assert [[each["answers"][key][0]["size"] for key in names] for each in await api.items(WELLS)] == [[1, 2]] * 2


@pytest.fixture
async def post(api):
    await api.post("/api/forms", asset())

    async def send(document):
        return (await api.send("POST", f"{VISITS}?from=kobo", document)).headers["formrelay-result"]

    return send


async def test_kobo_edits_in_any_order_end_with_the_newest_answers(api, post):
    for key, order in enumerate(orders()):
        for number in [*order, *order[:2]]:
            await post(record(key, f"edit {number}", number))
    assert [each["answers"]["name"] for each in await api.items(VISITS)] == [f"edit {max(each)}" for each in orders()]


async def test_a_kobo_record_with_the_same_ids_and_other_answers_is_an_edit_that_keeps_corrections(api, post):
    await post(record(1, "Old name"))
    await api.edit((await api.items(VISITS))[0], needs=["shelter"])
    sent = [record(1, "Corrected"), record(1, "Corrected"), record(1, "Corrected", status="ok"), record(1, "Old name")]
    assert [await post(each) for each in sent] == ["changed", "known", "changed", "changed"]
    assert [each["answers"] for each in await api.items(VISITS)] == [{"name": "Old name", "needs": ["shelter"]}]


async def test_a_record_is_read_with_the_version_that_its_content_fits(server, api, post, receiver):
    await post(record(1))
    await api.post("/api/forms", asset("v2", more=[{"type": "image", "name": "back", "label": ["Back"]}]))
    await api.add_destination(receiver.url, UID, when="back", data="simple")
    file = {"filename": "u/y.jpg", "download_url": "https://kobo.example.org/2", "question_xpath": "back"}
    await post(record(1, edit=1, back="y.jpg", _attachments=[file]))
    await post(record(2, unknown="x"))
    await server.until_idle()
    assert [each.json["Answers"]["back"][0]["url"] for each in receiver.requests] == [file["download_url"]]
    assert [each["form_version"] for each in await api.items(VISITS)] == [2, 1]


async def test_submit_takes_a_changed_kobo_record_and_half_an_emoji(api, post, run, tmp_path):
    await post(record(1, "Old name"))
    (tmp_path / "second.json").write_text(json.dumps([record(1, "cut \ud83d")]))
    assert (await run("submit", UID, tmp_path / "second.json")).counts == (0, 1, 0, 0)
    assert await post(record(1, "cut \ud83d")) == "known"
    assert [each["answers"]["name"] for each in await api.items(VISITS)] == ["cut \ufffd"]


async def test_a_redaction_follows_its_question_through_a_renaming(api, phone):
    await phone.submit(edit(0, name="secret", collector="A"))
    await api.edit((await api.items(WELLS))[0], name=None)
    renamed = xlsform("type|name|label\nusername|collector|\ntext|title|Title", settings="form_id\nwells")
    await api.post("/api/forms", data=multipart(("file", "wells.xlsx", renamed), renamed="name=title"))
    await phone.submit(edit(1, title="secret", collector="B"))
    assert [(each["form_version"], each["answers"]) for each in await api.items(WELLS)] == [(2, {"collector": "B"})]


async def test_submit_finds_a_file_whose_name_is_in_another_unicode_form(api, phone, run, tmp_path):
    (tmp_path / "record.xml").write_bytes(edit(0, photo="\u00e9.jpg"))
    (tmp_path / "e\u0301.jpg").write_bytes(b"22")
    await run("submit", "wells", tmp_path / "record.xml")
    assert [each["answers"]["photo"][0]["size"] for each in await api.items(WELLS)] == [2]
