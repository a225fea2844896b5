import json

import pytest

from tests.support.api import VISITS
from tests.support.samples import EXAMPLES


@pytest.fixture
async def example(api):
    await api.publish_example()
    return (await api.submit_example())["id"]


async def test_a_form_is_published_changed_read_and_removed(cli, api, tmp_path):
    file = tmp_path / "form.json"
    file.write_text(json.dumps(VISITS))
    added = await cli.run("form", "add", file, "--key", "a/b c?")
    assert added.out == "Published a/b c? as form 2, with 3 questions.\n"
    assert "formrelay destination add 'a/b c?' URL" in added.err
    file.write_text(json.dumps(VISITS | {"name": "Renamed"}))
    assert "is at version 2" in await cli.text("form", "edit", 2, file)
    assert [form["name"] for form in await cli.items("form", "list")] == ["Visits", "Renamed"]
    assert [each["version"] for each in await cli.items("form", "versions", "a/b c?")] == [1, 2]
    assert (await cli.json("form", "show", 2, "--version", 1))["name"] == "Visits"
    assert "Q1        status  PICK_ONE     Status  safe, unsafe" in await cli.text("form", "show", "a/b c?")
    await api.submit(form=2, note="Kept")
    assert "--erase" in await cli.failure("form", "remove", 2)
    assert await cli.json("form", "remove", 2, "--erase") == {}
    assert (await cli.text("form", "list")).splitlines() == ["ID  KEY     VERSION  NAME", "1   visits  1        Visits"]


async def test_a_broken_form_is_refused_with_its_place(cli, tmp_path):
    (tmp_path / "form.json").write_text(json.dumps(VISITS).replace("PICK_ONE", "PICKONE"))
    assert 'Did you mean "PICK_ONE"?' in await cli.failure("form", "add", tmp_path / "form.json")


async def test_a_data_model_is_loaded_with_its_flags_replaced_and_removed(cli, api, tmp_path):
    file = tmp_path / "towns.csv"
    file.write_bytes("town,code\nMálaga,7\n".encode("cp1252"))
    assert "--encoding" in await cli.failure("model", "add", "towns", file)
    await cli.text("model", "add", "towns", file, "--id", "code", "--name", "{town}!", "--encoding", "cp1252")
    question = {"key": "town", "type": "MULTIPLE_LOOKUP", "text": "Town", "model": "towns"}
    await api.publish(key="trips", label="{town}", questions=[question])
    await api.submit(form="trips", town=["7"])
    assert "Málaga!" in await cli.text("submission", "list", "trips")
    assert 'no heading "town"' in await cli.failure("model", "edit", "towns", EXAMPLES / "sites.csv")
    others = "--id", "id", "--name", "name"
    assert "Loaded 2 rows" in await cli.text("model", "edit", "towns", EXAMPLES / "sites.csv", *others)
    assert await cli.items("model", "list") == [await cli.json("model", "show", "towns")]
    await cli.text("form", "remove", "trips", "--erase")
    await cli.text("model", "remove", "towns")
    assert "formrelay model add" in (await cli.run("model", "list")).err


async def test_a_submission_is_added_edited_read_and_erased(cli, tmp_path):
    (tmp_path / "roof é.png").write_bytes(b"picture")
    flags = ("--answer=status=safe", f"--attach=photo={tmp_path / 'roof é.png'}", "--key=v1", "--partial")
    added = (await cli.json("submission", "add", "visits", *flags))["id"]
    edit = ("submission", "edit", added, "--answer=status=unsafe", "--completed", "--by=office", "--comment=Typo")
    assert await cli.text(*edit) == "Saved as revision 2.\n"
    assert await cli.text(*edit) == "Nothing changed: it stays at revision 2.\n"
    assert "revision" in await cli.failure("submission", "edit", added, "--answer=note=Late", "--revision=1")
    history = await cli.items("submission", "revisions", added)
    assert [(each["completed"], each["modified_by"], each["comment"]) for each in history] == [
        (False, None, None),
        (True, "office", "Typo"),
    ]
    first = await cli.json("submission", "show", added, "--revision=1")
    assert (first["key"], first["answers"]["status"], first["answers"]["photo"][0]["size"]) == ("v1", "safe", 7)
    assert "status    unsafe" in await cli.text("submission", "show", added)
    assert "<Value>unsafe</Value>" in await cli.text("submission", "payload", added, "--format=xml")
    await cli.text("submission", "report", added, tmp_path / "report.pdf")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    await cli.text("submission", "remove", added)
    assert await cli.items("submission", "list", "visits") == []


async def test_a_field_tools_record_is_given_back_as_it_came(cli, tmp_path):
    instance = "<data>\r\n<status>safe</status><meta><audit>audit.csv</audit></meta></data>"
    (tmp_path / "visit.xml").write_bytes(instance.encode())
    (tmp_path / "audit.csv").write_text("event")
    await cli.text("submission", "add", "visits", tmp_path / "visit.xml")
    (stored,) = await cli.items("submission", "list", "visits")
    assert await cli.text("submission", "original", stored["id"]) == instance
    assert [file["name"] for file in await cli.items("submission", "files", stored["id"])] == ["audit.csv"]


@pytest.mark.parametrize(
    ("flag", "key", "stored"),
    [
        ("--answer=inspector=[a], b=c", "inspector", "[a], b=c"),
        ("--answer=inspector=007", "inspector", "007"),
        ("--answer=inspector=", "inspector", None),
        ("--answer=hazards=fire, water", "hazards", ["fire", "water"]),
        ("--answer=hazards=water", "hazards", ["water"]),
        ('--answer=hazards=[{"other": "Ice, thin"}]', "hazards", [{"other": "Ice, thin"}]),
        ("--answer=readings.temp=20.10", "readings", {"temp": "20.10", "serviced": "2025-11-30"}),
        ("--answer=upkeep.roof=", "upkeep", {"walls": "good"}),
        (
            "--answer=rooms.store.locked=yes",
            "rooms",
            {"kitchen": {"area": 12, "floor": "tile", "locked": True}, "store": {"area": "4.5", "locked": True}},
        ),
        ('--answers={"defects": [{"cost": 1.50}]}', "defects", [{"cost": "1.50"}]),
    ],
)
async def test_a_typed_answer_is_read_as_its_question_needs_and_changes_nothing_else(cli, example, flag, key, stored):
    async def answers():
        shown = json.loads(await cli.text("submission", "show", example, "--json"), parse_float=str)["answers"]
        return shown | {"evidence": shown["evidence"][0]["name"]}

    before = await answers()
    await cli.text("submission", "edit", example, flag)
    assert {key: None} | await answers() == before | {key: stored}


async def test_a_bad_answer_is_refused_with_the_way_out(cli, example):
    for flags, message in [
        (["--answer=statsu=safe"], 'Did you mean "status"?'),
        (["--answer=status=unsfe"], 'Did you mean "unsafe"?'),
        (["--answer=status"], "KEY=VALUE"),
        (["--answer=rooms.store=1"], "rooms.ROW.COLUMN=VALUE"),
        (["--answer=hazards=[fire"], "--answer hazards: This is not JSON"),
        ([], "Nothing to change"),
    ]:
        assert message in await cli.failure("submission", "edit", example, *flags)
    assert (await cli.json("submission", "show", example))["revision"] == 1


async def test_a_list_follows_every_page(cli, tmp_path):
    (tmp_path / "many.csv").write_text("key,note\n" + "".join(f"k{number},x\n" for number in range(1001)))
    await cli.text("submit", "visits", tmp_path / "many.csv")
    assert [each["key"] for each in await cli.items("submission", "list", "visits")] == [f"k{n}" for n in range(1001)]


async def test_a_token_works_within_its_scope_until_it_is_removed(cli):
    secret = (await cli.text("token", "add", "--name=Reader", "--scope=read", "--form=visits")).strip()
    assert "visits" in await cli.text("form", "list", FORMRELAY_TOKEN=secret)
    assert "read" in await cli.failure("queue", "list", FORMRELAY_TOKEN=secret)
    shown = await cli.json("token", "show", 2)
    assert (shown["name"], shown["form"], shown) == ("Reader", 1, (await cli.items("token", "list"))[1])
    await cli.text("token", "remove", 2)
    assert "revoked" in await cli.failure("form", "list", FORMRELAY_TOKEN=secret)
