"""Which version of a form phones get, under which string, and what its owner is told."""

import pytest

from tests.cli.commands import OwnerAtTerminal
from tests.field_tools.phone import Phone
from tests.support.api import multipart
from tests.support.console import Console
from tests.support.field_forms import xlsform

ROW_4 = 'Sheet "survey", row 4 ("c"), column "calculation": the formula is circular'


def visit(more="", version="7", kind="text"):
    rows = f"type|name|label|calculation|image\ntext|name|Name\n{kind}|age|Age\n{more}"
    return xlsform(rows, settings=f"form_id|version|instance_name\nvisit|{version}|concat(${{name}}, '/', ${{age}})")


BROKEN = visit("calculate|c||${c} + 1\ntext|d|D||map.png")


async def publish(api, form, *media):
    return await api.post("/api/forms", data=multipart(("file", "visit.xlsx", form), *(("file", *m) for m in media)))


async def send(phone, version, number=1):
    answers = f"<name>Ama</name><age>31</age><meta><instanceID>uuid:{number}</instanceID></meta>"
    await phone.submit(f'<data id="visit" version="{version}">{answers}</data>'.encode())


@pytest.fixture
async def phone(server, api):
    return Phone(server, (await api.new_token("submit")).token)


async def test_phones_keep_the_last_version_that_works(api, phone):
    first = await publish(api, BROKEN)
    assert (first["phone_version"], first["missing_media"], await phone.forms()) == (None, ["map.png"], [])
    assert (await publish(api, visit()))["phone_version"] == 2
    working = await phone.forms()
    assert working[0]["version"] == "7"
    for _ in range(2):
        third = await publish(api, BROKEN, ("map.png", b"png"))
        assert (third["version"], third["phone_version"], third["missing_media"]) == (3, 2, [])
    assert [each[: len(ROW_4)] for each in third["phone_problems"]] == [ROW_4]
    assert await phone.forms() == working
    assert (await phone.send("GET", f"/forms/{third['id']}/3/form.xml")).status == 404


@pytest.mark.parametrize(("written", "strings"), [("7", ["7", "7-2", "7-2-3"]), ("", ["", "2", "2-3"])])
async def test_a_string_that_phones_have_had_is_not_used_again_and_names_its_own_version(api, phone, written, strings):
    forms = [visit(version=written), visit(version=written, kind="integer"), visit(version=strings[1], kind="decimal")]
    for number, (form, string) in enumerate(zip(forms, strings, strict=True), 1):
        assert [(await publish(api, form))["version"] for _ in range(2)] == [number, number]
        [listed] = await phone.forms()
        assert (listed["version"] or "") == string
        assert not string or f'version="{string}"'.encode() in await phone.download(listed)
    for number, string in enumerate(strings):
        await send(phone, string, number)
    assert sorted(each["form_version"] for each in await api.items("/api/forms/visit/submissions")) == [1, 2, 3]


async def test_an_owners_label_replaces_the_instance_name_and_stays_without_disturbing_phones(
    api, phone, receiver, delivered
):
    await publish(api, visit())
    await api.add_destination(receiver.url, "visit", only=["age"])
    [before] = await phone.forms()
    await send(phone, "7", 1)
    assert (await api.send("PATCH", "/api/forms/visit", {"label": "{nmae}"})).status == 422
    for _ in range(2):
        assert (await api.patch("/api/forms/visit", {"label": "{age}, {name}"}))["version"] == 2
    assert (await publish(api, visit()))["version"] == 2
    assert [(each["version"], each["hash"]) for each in await phone.forms()] == [("7", before["hash"])]
    await send(phone, "7", 2)
    assert (await publish(api, visit(version="8")))["label"] == "{age}, {name}"
    await api.patch("/api/forms/visit", {"label": ""})
    await send(phone, "8", 3)
    stored = sorted(await api.items("/api/forms/visit/submissions"), key=lambda each: each["respondent_id"])
    assert [each["label"] for each in stored] == ["Ama/31", "31, Ama", "Ama/31"]
    assert [each["Respondent"]["ResponseLabel"] for each in await delivered()] == ["/31", "31, ", "/31"]


@pytest.mark.only_on("sqlite")
async def test_the_command_line_and_the_console_name_each_reason(server, api, tmp_path):
    owner, path = OwnerAtTerminal(server.url, api.token), tmp_path / "visit.xlsx"
    path.write_bytes(BROKEN)
    async with Console(server) as console:
        await console.welcome()
        page = await console.post("/forms/new", files={"file": ("visit.xlsx", BROKEN)})
        told = [page.text, *[(await console.get(f"{page.path}/{tab}")).text for tab in ("versions", "connect")]]
        assert "ready" not in page.body
        for arguments in (("add", path), ("add", path, "--dry-run"), ("show", "visit")):
            told.append(await owner.text("form", *arguments))
        assert all(ROW_4 in text and "map.png" in text for text in told), told
        assert "has the label {name}" in await owner.text("form", "label", "visit", "{name}")
        assert "Did you mean" in (await console.post(f"{page.path}/label", {"label": "{aeg}"})).text
        assert "saved, as version 3" in (await console.post(f"{page.path}/label", {"label": "{age}"})).body
