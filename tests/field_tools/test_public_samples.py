"""Forms and records that other people made, from the file to the receiver."""

import json
from xml.etree import ElementTree

import pytest

from tests.field_tools.phone import Phone
from tests.support.api import multipart
from tests.support.samples import ENCRYPTED, is_form, leaves, sample

PAIRS = [
    *(f"xform-pairs/{name}" for name in ("all_data_types", "choice_lists", "water_points")),
    *(f"xlsform-pairs/{name}" for name in ("cascading", "good_eats_multilang", "gps_in_repeats")),
    *(f"xlsform-pairs/{name}" for name in ("nested_repeats", "new_repeats")),
]


def words(field):
    if field["AnswerType"] == "FILE":
        return field["OriginalFilename"]
    return field["CustomAnswerID"] or field["Value"]


def arrived(document):
    return sorted(
        (question["CustomQuestionID"].rpartition("/")[2], sorted(" ".join(map(words, question["Fields"])).split()))
        for question in document["Response"]
    )


def expected(answers):
    return sorted((path.rpartition("/")[2], sorted(text.split())) for path, text in answers)


def in_instance(xml):
    return expected(leaves(ElementTree.fromstring(xml)))


@pytest.fixture
def import_folder(api, receiver, run, delivered):
    async def import_(form_file, records):
        form = await api.publish_file(form_file)
        await api.add_destination(receiver.url, form["id"])
        return await run("submit", form["id"], records), await delivered()

    return import_


async def test_every_form_is_published_and_served_to_phones_unless_it_is_encrypted(server, api):
    paths = [*filter(is_form, sample("").rglob("*")), *sample("").glob("kobo-json/*/[av]*.json")]
    keys, refused = set(), set()
    for path in paths:
        reply = await api.send("POST", "/api/forms", data=multipart(("file", path.name, path.read_bytes())))
        if reply.status == 422 and "encrypted" in reply.detail:
            refused.add(path.name)
        else:
            keys.add(reply.json["key"])
    assert refused == ENCRYPTED
    phone = Phone(server, (await api.new_token("submit")).token)
    assert {form["formID"] for form in await phone.forms() if await phone.download(form)} == keys


@pytest.mark.parametrize("name", PAIRS)
async def test_every_answer_of_every_instance_arrives(import_folder, name):
    folder = sample(name)
    records = [path for path in sorted(folder.glob("*.xml")) if not is_form(path)]
    finished, documents = await import_folder(next(filter(is_form, folder.iterdir())), folder)
    sent = [in_instance(path.read_bytes()) for path in records]
    conflicts = [refusal["place"] for refusal in finished.json["refusals"] if "is taken" in refusal["detail"]]
    assert len(conflicts) == finished.json["refused"] < len(records)
    assert list(map(arrived, documents)) == [
        each for path, each in zip(records, sent, strict=True) if str(path) not in conflicts
    ]


async def test_the_link_to_a_photo_works(server, import_folder):
    folder = sample("xform-pairs/water_points")
    _, [document] = await import_folder(folder / "Water_2011_03_17.xml", folder)
    [link] = [each["Fields"][0]["Value"] for each in document["Response"] if each["QuestionType"] == "FILE_UPLOAD"]
    assert (await server.api().send("GET", link)).body == (folder / "1300375832136.jpg").read_bytes()


async def test_a_chain_of_edits_arrives_as_modified_and_a_reused_id_is_a_conflict(import_folder):
    folder = sample("xlsform-pairs/tutorial_edits")
    finished, documents = await import_folder(folder / "tutorial.xlsx", folder)
    [conflict] = finished.json["refusals"]
    assert conflict["place"].endswith("same_instanceID.xml")
    assert [each["Event"] for each in documents] == ["created", "modified", "modified", "created"]
    accepted = [path for path in sorted(folder.glob("*.xml")) if str(path) != conflict["place"]]
    assert list(map(arrived, documents)) == [in_instance(path.read_bytes()) for path in accepted]


@pytest.mark.parametrize("name", ["geodata", "group_renamed", "select_multiple_edited"])
async def test_every_answer_of_every_kobo_record_arrives(import_folder, name):
    folder = sample("kobo-json") / name
    finished, documents = await import_folder(folder / "asset.json", folder)
    assert finished.status == 0
    assert list(map(arrived, documents)) == [
        expected((path, text) for path, text in record.items() if not path.startswith(("_", "meta/", "formhub/")))
        for record in json.loads((folder / "data.json").read_bytes())["results"]
    ]


def values_in(value):
    if isinstance(value, dict | list):
        return [leaf for each in (value.values() if isinstance(value, dict) else value) for leaf in values_in(each)]
    return [] if value in (None, "") else [value if isinstance(value, str) else json.dumps(value)]


async def test_every_answer_of_the_surveyjs_result_arrives(import_folder):
    folder = sample("surveyjs/all_types")
    _, [document] = await import_folder(folder / "test_survey_schema.json", folder)
    for name, value in json.loads((folder / "test_survey_form.json").read_bytes()).items():
        questions = [
            each
            for each in document["Response"]
            if name in (each["CustomQuestionID"], each.get("RepeatPath", "").partition("[")[0])
        ]
        held = values_in([each["Fields"] for each in questions])
        missing = [leaf for leaf in values_in(value) if leaf not in held]
        if any(leaf.startswith("data:") for leaf in missing):
            assert "FILE" in held
        assert [leaf for leaf in missing if not leaf.startswith("data:")] == [], name
