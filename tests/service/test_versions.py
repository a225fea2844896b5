"""What a new version of a form carries over, what it would change, and how a question is followed through renames."""

import json

import pytest

from tests.support.api import VISITS, multipart
from tests.support.field_forms import xlsform

STATUS, NOTE, PHOTO = VISITS["questions"]
VILLAGES = ("file", "villages.csv", b"name,label,label::French (fr)\nthies,Thies,Thies fr\n")
HEAD = "type|name|label::English (en)|label::French (fr)\nselect_one_from_file villages.csv|village|Village|Hameau\n"
PARENTS = """type|name|label
begin_group|mother|Mother\ninteger|age|Age\nend_group
begin_group|father|Father\ninteger|age|Age\nend_group"""


def wells(version, rows="integer|depth|Depth|Profondeur", head=HEAD):
    settings = f"form_id|version|default_language\nwells|{version}|English (en)"
    return xlsform(head + rows, settings=settings)


async def publish(api, content, *media, **fields):
    return await api.send("POST", "/api/forms", data=multipart(("file", "wells.xlsx", content), *media, **fields))


async def fill_in(api, version, fields):
    instance = f'<data id="wells" version="{version}">{fields}</data>'
    return await api.post("/api/forms/wells/submissions", data=instance, headers={"Content-Type": "application/xml"})


async def delivered(server, receiver):
    await server.until_idle()
    return [request.json["Answers"] for request in receiver.requests]


def ids(form):
    return {question["key"]: (question["id"], question.get("answer_id")) for question in form["questions"]}


def text_box(key):
    return {"key": key, "type": "SINGLE_LINE", "text": key}


async def test_a_new_version_keeps_the_language_and_the_choices_from_media(api):
    await publish(api, wells(1), VILLAGES, language="French")
    second = wells(2, "integer|depth|How deep?|Profondeur")
    village, depth = (await publish(api, second)).json["questions"]
    assert (village["type"], village["options"][0]["text"], depth["text"]) == ("PICK_ONE", "Thies fr", "Profondeur")
    assert (await publish(api, second)).json["version"] == 2
    assert (await publish(api, second, language="en")).json["questions"][1]["text"] == "How deep?"


async def test_a_file_without_the_forms_language_needs_confirming(api):
    await publish(api, wells(1), VILLAGES, language="French")
    english = wells(2, "integer|depth|Depth", "type|name|label::English (en)\n")
    refused = await publish(api, english)
    assert (refused.status, '"French"' in refused.detail) == (409, True)
    assert (await publish(api, english, confirm="true")).json["questions"][0]["text"] == "Depth"


async def test_a_renamed_question_keeps_its_numbers_and_its_destinations_for_old_phones_too(server, api, receiver):
    first = (await publish(api, wells(1), VILLAGES)).json
    added = await api.add_destination(receiver.url, "wells", when="depth > 20", only=["depth"], data="simple")
    second = wells(2, "text|colour|Colour|Couleur\ninteger|depth_m|Depth|Profondeur")
    assert "--renamed" in (await publish(api, second)).detail
    for _ in range(2):
        renamed = (await publish(api, second, renamed="depth=depth_m")).json
        assert (renamed["version"], ids(renamed)["depth_m"]) == (2, ids(first)["depth"])
    for version, name, depth in ((1, "depth", 21), (2, "depth_m", 22), (1, "depth", 3), (2, "depth_m", 4)):
        await fill_in(api, version, f"<village>thies</village><{name}>{depth}</{name}>")
    assert await delivered(server, receiver) == [{"depth": 21}, {"depth_m": 22}]
    shown = await api.get(f"/api/destinations/{added['id']}")
    assert (shown["when"], shown["only"]) == ("depth_m > 20", ["depth_m"])
    later = await api.add_destination(receiver.url, "wells", when="depth_m < 20", only=["depth_m"], data="simple")
    await api.post(f"/api/destinations/{later['id']}/backfill")
    assert (await delivered(server, receiver))[2:] == [{"depth": 3}, {"depth_m": 4}]


@pytest.mark.parametrize(("version", "name"), [("unknown", "depth"), (2, "depth"), (1, "depth_m")])
async def test_a_rename_is_followed_whichever_version_a_record_names(server, api, receiver, version, name):
    await publish(api, wells(1), VILLAGES)
    await api.add_destination(receiver.url, "wells", when="depth > 20", data="simple")
    await publish(api, wells(2, "integer|depth_m|Depth|Profondeur"), renamed="depth=depth_m")
    await fill_in(api, version, f"<{name}>30</{name}>")
    assert [list(answers.values()) for answers in await delivered(server, receiver)] == [[30]]


def grouped(version, **groups):
    rows = (f"begin_group|{name}|{name}\n{inner}\nend_group" for name, inner in groups.items())
    return wells(version, "\n".join(rows), "type|name|label\n")


NAME, AGE, PLACE = "text|name|Name", "integer|age|Age", "text|place|Place"


@pytest.mark.parametrize(
    ("groups", "is_same"),
    [
        ({"kid": AGE, "mother": PLACE}, True),
        ({"kid": f"{NAME}\ninteger|age|Age in years", "mother": PLACE}, True),
        ({"father": "integer|age|The father's age", "mother": PLACE}, False),
        ({"child": NAME, "mother": f"{PLACE}\n{AGE}"}, False),
    ],
)
async def test_a_dropped_question_continues_in_a_namesake_only_if_that_is_certain(api, receiver, groups, is_same):
    first = (await publish(api, grouped(1, child=f"{NAME}\n{AGE}", mother=PLACE))).json
    await api.add_destination(receiver.url, "wells", when="age < 5")
    assert (await publish(api, grouped(2, **groups))).status == (200 if is_same else 409)
    for version in (2, 3):
        later = (await publish(api, grouped(version, **groups), confirm="true")).json
        assert (ids(later)["age"] == ids(first)["age"]) == is_same


async def test_the_owner_can_say_that_a_question_has_moved(server, api, receiver):
    await publish(api, grouped(1, child=f"{NAME}\n{AGE}", mother=PLACE))
    await api.add_destination(receiver.url, "wells", when="age < 5", data="simple")
    await publish(api, grouped(2, child=NAME, mother=f"{PLACE}\n{AGE}"), renamed="child/age=mother/age")
    await publish(api, grouped(3, child=NAME, mother=f"{PLACE}\n{AGE}"))
    await fill_in(api, 1, "<child><age>3</age></child>")
    await fill_in(api, 3, "<mother><age>4</age></mother>")
    assert await delivered(server, receiver) == [{"age": 3}, {"age": 4}]


async def test_a_new_question_that_takes_a_renamed_ones_name_is_another_question(server, api, receiver):
    first = await api.get("/api/forms/visits")
    await api.add_destination(receiver.url, only=["note"], data="simple")
    second = VISITS | {"questions": [NOTE | {"key": "remark"}, text_box("note")]}
    for _ in range(2):
        shown = await api.post("/api/forms?renamed=note=remark", second)
        assert (shown["version"], ids(shown)["remark"], ids(shown)["note"][0]) == (2, ids(first)["note"], 4)
    await api.submit(remark="public", note="private")
    assert await delivered(server, receiver) == [{"remark": "public"}]


async def test_a_program_or_a_page_that_still_sends_the_old_name_is_read_with_its_version(server, api, receiver):
    for name, renamed in (("depth", ""), ("depth_m", "depth=depth_m")):
        survey = {"elements": [{"type": "text", "inputType": "number", "name": name}]}
        await api.post(f"/api/forms?key=page&renamed={renamed}", survey)
    await api.add_destination(receiver.url, "page", when="depth_m > 20", data="simple")
    await api.post("/api/forms/page/submissions?from=surveyjs", {"depth": 21})
    await api.submit(form="page", depth=22)
    await api.submit(form="page", depth_m=23)
    assert await delivered(server, receiver) == [{"depth": 21}, {"depth": 22}, {"depth_m": 23}]


async def test_publishing_the_earlier_file_again_undoes_a_rename(api):
    first = await api.get("/api/forms/visits")
    await api.post("/api/forms?renamed=note=remark", VISITS | {"questions": [STATUS, NOTE | {"key": "remark"}]})
    assert ids(await api.publish()) == ids(first)


async def test_a_forgotten_rename_can_be_given_afterwards(api):
    first = await api.get("/api/forms/visits")
    second = VISITS | {"questions": [STATUS, NOTE | {"key": "remark"}]}
    await api.publish(second)
    assert ids(await api.post("/api/forms?renamed=note=remark", second))["remark"] == ids(first)["note"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("renamed=note", "expected old=new"),
        ("renamed=noet=remark", 'Did you mean "note"'),
        ("renamed=note=remrak", 'in this file: there is no question "remrak"'),
        ("renamed=note=remark&renamed=photo=remark", "would become one"),
        ("renamed=note=remark&renamed=note=kids", "cannot become both"),
        ("renamed=note=kids", "is a repeat"),
        ("renamed=status=photo", "are two questions"),
        ("renamed=note=remark&key=other", "no form"),
    ],
)
async def test_a_rename_that_cannot_be_meant_is_refused(api, query, message):
    kids = {"key": "kids", "type": "REPEAT", "text": "Kids", "questions": [text_box("age")]}
    reply = await api.send(
        "POST", f"/api/forms?{query}", VISITS | {"questions": [STATUS, PHOTO, text_box("remark"), kids]}
    )
    assert (reply.status, message in reply.detail) == (422, True), reply.detail


async def test_a_dry_run_names_every_change_and_stores_nothing(api, receiver):
    await api.add_destination(receiver.url, when="note AND status == 'unsafe'", only=["photo"])
    safe = STATUS | {"options": [{"key": "safe"}]}
    second = VISITS | {"questions": [safe, text_box("photo"), text_box("new")]}
    changes = await api.post("/api/forms?dry_run=true", second)
    assert {name: value for name, value in changes.items() if value} == {
        "id": 1,
        "key": "visits",
        "name": "Visits",
        "version": 2,
        "changed": True,
        "added": [{"name": "new", "text": "new"}],
        "dropped": [{"name": "note", "text": "Note"}],
        "retyped": [{"name": "photo", "old": "FILE_UPLOAD", "new": "SINGLE_LINE (text)"}],
        "dropped_options": [{"name": "status", "options": ["unsafe"]}],
        "destinations": [
            {
                "id": 1,
                "url": receiver.url,
                "dropped": ["note", 'option "unsafe" of status'],
                "retyped": ["photo"],
                "renamed": [],
            }
        ],
        "needs_confirmation": True,
    }
    assert (await api.get("/api/forms/visits"))["version"] == 1


async def test_a_dry_run_names_the_media_that_neither_came_nor_are_kept(api):
    assert (await publish(api, wells(1), dry_run="true")).json["missing_media"] == ["villages.csv"]
    await publish(api, wells(1), VILLAGES)
    assert (await publish(api, wells(2), dry_run="true")).json["missing_media"] == []


async def test_questions_that_phones_fill_in_do_not_make_two_forms_related(api):
    await publish(api, wells(1, "start|start"), VILLAGES)
    other = wells(2, "start|start\ntext|name|Name", "type|name|label\n")
    assert (await publish(api, other, dry_run="true")).json["shares_no_question"]
    assert not (await publish(api, wells(2), dry_run="true")).json["shares_no_question"]


async def test_a_used_part_is_dropped_once_confirmed_and_earlier_versions_still_match(server, api, receiver):
    await api.add_destination(receiver.url, when="note", data="simple")
    await api.post("/api/forms?confirm=true", VISITS | {"questions": [STATUS]})
    await api.publish(questions=[STATUS, PHOTO])
    await api.submit(status="safe")
    await api.post("/api/forms/visits/submissions", {"answers": {"note": "x"}, "form_version": 1})
    assert await delivered(server, receiver) == [{"note": "x"}]
    later = await api.add_destination(receiver.url, when="note == 'x'", only=["note"])
    assert (later["when"], later["only"]) == ("note == 'x'", ["note"])


async def test_only_takes_a_path_and_refuses_a_shared_name_while_payload_keys_stay(server, api, receiver):
    await publish(api, xlsform(PARENTS))
    refused = await api.send("POST", "/api/forms/wells/destinations", {"url": receiver.url, "only": ["age"]})
    assert "Write mother/age or father/age" in refused.detail
    added = await api.add_destination(receiver.url, "wells", only=["mother/age"], data="simple")
    await fill_in(api, "", "<mother><age>30</age></mother><father><age>40</age></father>")
    assert (added["only"], await delivered(server, receiver)) == (["mother/age"], [{"age": 30}])


async def test_every_version_can_be_downloaded_with_its_media(api):
    first, second = wells(1), wells(2)
    await publish(api, first, VILLAGES)
    await publish(api, second, ("file", "villages.csv", b"name,label\nkita,Kita\n"))
    paths = ("1/file", "2/file", "1/file?media=villages.csv", "3/file", "1/file?media=x")
    replies = [await api.send("GET", f"/api/forms/wells/versions/{path}") for path in paths]
    assert [reply.body for reply in replies[:3]] == [first, second, VILLAGES[2]]
    assert [reply.status for reply in replies[3:]] == [404, 404]
    own = await api.send("GET", "/api/forms/visits/versions/1/file")
    assert (json.loads(own.body), "visits-v1.json" in own.headers["Content-Disposition"]) == (VISITS, True)


async def load(api, content, **fields):
    return await api.send("PUT", "/api/models/sites", data=multipart(("file", "sites.csv", content), **fields))


async def test_replacing_a_models_rows_keeps_its_id_column_and_name_pattern(api):
    await load(api, b"name,code,region\nDepot,S1,North\n", id="code", name="{name} ({region})")
    await api.publish(
        label="{sites}", questions=[{"key": "sites", "type": "MULTIPLE_LOOKUP", "text": "?", "model": "sites"}]
    )
    await load(api, b"region,name,code\nSouth,Depot,S1\n")
    visit = await api.submit(sites=["S1"])
    assert (await api.get(f"/api/submissions/{visit['id']}/payload"))["Respondent"]["ResponseLabel"] == "Depot (South)"
    assert 'no heading "code"' in (await load(api, b"name,region\nDepot,South\n")).detail
    emptied = await load(api, b"region,name,code\n")
    assert (emptied.status, (await api.get("/api/models/sites"))["rows"]) == (409, 1)
    assert (await load(api, b"region,name,code\n", confirm="true")).json["rows"] == 0


async def test_a_models_default_columns_stay_when_they_change_places(api):
    await load(api, b"code,title,region\nS1,Depot,North\n")
    moved = (await load(api, b"region,code,title\nNorth,S1,Depot\n")).json
    assert (moved["id_column"], moved["name_pattern"]) == ("code", "{title}")
