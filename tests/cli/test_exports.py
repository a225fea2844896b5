"""Exports as xlsx, zip and CSV, and reading a workbook back."""

import asyncio
import csv
import io
import shutil
import subprocess
import zipfile
from contextlib import suppress
from datetime import datetime, time
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.submissions import exports
from formrelay.app.submissions.exported_rows import comparable_values
from formrelay.app.submissions.search import Wanted
from formrelay.base.errors import NotFound
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.submissions import read_spreadsheet
from formrelay.forms.answers import LookedUp
from formrelay.forms.checking import AnswerChecker
from formrelay.forms.values import as_temporal
from formrelay.payloads.links import ExampleLinks
from formrelay.reports import xlsx
from formrelay.reports.workbook_export import WorkbookExport
from tests.cli.commands import OwnerAtTerminal
from tests.support import generated
from tests.support.api import multipart
from tests.support.samples import is_form, sample

TEXTS = ["007", "+254700000000", "=1+1", "fire; water", 'a,"b"\tc', "1e3", "_x0041_ <&>", "two\nlines"]


def question(key, kind="SINGLE_LINE", **more):
    return {"key": key, "type": kind, "text": key.title(), **more}


CHOICES = [{"key": key, "text": key, "other": key == "other"} for key in ("fire", "water", "other")]
QUESTIONS = [
    question("note"),
    question("hazards", "CHECKBOX", options=CHOICES),
    *(question(kind, input=kind) for kind in ("number", "date", "time", "datetime", "geo")),
    question(
        "members", "REPEAT", questions=[question("Full name"), question("shots", "REPEAT", questions=[question("on")])]
    ),
]


@pytest.fixture
async def cli(server, api):
    await api.publish(key="t", questions=QUESTIONS)
    return OwnerAtTerminal(server.url, api.token)


async def download(api, form="t", **query):
    reply = await api.send("GET", f"/api/forms/{form}/export", params=query)
    assert reply.status == 200
    return reply.body


def sheets(content):
    found = {}
    for sheet in openpyxl.load_workbook(io.BytesIO(content)):
        headings, *rows = sheet.values
        found[sheet.title] = [dict(zip(headings, row, strict=True)) for row in rows]
    return found


async def submissions(api, form):
    """What an export keeps of each submission, in the order of an export."""

    def kept(value):
        if isinstance(value, dict):
            return "a file" if "url" in value else {key: kept(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(kept, value))
        if not isinstance(value, str):
            return value
        moment = (
            as_temporal(value, "datetime") if "T" in value else as_temporal(value, "time") if ":" in value else None
        )
        return moment.isoformat() if moment else value.replace("\r\n", "\n")

    items = sorted(await api.items(f"/api/forms/{form}/submissions"), key=lambda each: each["submitted_at"])
    return [kept([each[name] for name in ("key", "submitted_at", "by", "completed", "answers")]) for each in items]


async def assert_reads_back(server, api, form, publish, file, email="fresh@example.org"):
    cli, before = OwnerAtTerminal(server.url, api.token), await submissions(api, form)
    await cli.text("export", form, file)
    assert (await cli.json("submit", form, file))["known"] == len(before) > 0
    fresh = await server.new_owner(email)
    copy = (await publish(fresh))["id"]
    for result in ("new", "known"):
        assert (await OwnerAtTerminal(server.url, fresh.token).json("submit", copy, file))[result] == len(before)
    assert await submissions(fresh, copy) == before


@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("number", ["31.50", "-7", "1e3", "1234567890123456", "007"], [31.5, -7, "1e3", "1234567890123456", "007"]),
        ("date", ["2026-03-02", "1899-01-01"], [datetime.fromisoformat("2026-03-02"), "1899-01-01"]),
        ("time", ["00:00:00", "11:15:00", "11:15:00+03:00"], [time(0), time(11, 15), "11:15:00+03:00"]),
        (
            "datetime",
            ["2026-03-02T11:15:00Z", "2026-03-02T11:15:00", "2026-03-02T11:15:00+03:00"],
            [*[datetime.fromisoformat("2026-03-02T11:15")] * 2, "2026-03-02T11:15:00+03:00"],
        ),
    ],
)
async def test_a_value_is_typed_unless_that_would_change_it(server, api, cli, tmp_path, key, written, expected):
    for value in written:
        await api.submit(form="t", **{key: value})
    assert [row[key] for row in sheets(await download(api))["t"]] == expected
    await assert_reads_back(server, api, "t", lambda to: to.publish(key="t", questions=QUESTIONS), tmp_path / "t.xlsx")


async def test_libreoffice_finds_every_value_in_its_column(api, cli, tmp_path):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    for text in TEXTS:
        await api.submit(form="t", note=text, hazards=["fire", "water"], number="31.50", date="2026-03-02")
    await cli.text("export", "t", tmp_path / "workbook.xlsx")
    await cli.text("export", "t", tmp_path / "table.csv")

    async def opened(name, *options):
        command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", *options]
        command += ["--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "--outdir", "shown", name]
        await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True, capture_output=True)
        with (tmp_path / "shown" / name).with_suffix(".csv").open(encoding="utf-8-sig", newline="") as file:
            return [[row[key] for key in ("note", "hazards", "number", "date")] for row in csv.DictReader(file)]

    assert await opened("workbook.xlsx") == [[text, "fire; water", "31.50", "2026-03-02"] for text in TEXTS]
    # As its dialog does, split at commas, semicolons and tabs. "Format quoted field as text" is on.
    assert await opened("table.csv", "--infilter=Text - txt - csv (StarCalc):44/59/9,34,76,1,,1033,true") == [
        ["'" * (text[0] in "+=") + text, "fire; water", "31.5", "2026-03-02"] for text in reversed(TEXTS)
    ]


async def test_nothing_is_cut_off_at_the_limits_of_a_spreadsheet(server, api, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "MOST_ROWS", 4)
    key, wide = "a_form_whose_key_is_too_long_for_a_sheet", [question(f"q{n}") for n in range(400)]

    async def publish(to):
        return await to.publish(key=key, questions=QUESTIONS + wide)

    await publish(api)
    members = [{}, {"Full name": " Ann ", "shots": [{"on": "arm"}, {"on": "leg"}]}]
    for text in ("😀 " * 12_000, "x" * 70_000, "\0\x01\x0b\r\uffff_x000D_", *TEXTS):
        await api.submit(form=key, note=text, q399=text, members=members, hazards=["fire", {"other": "mud"}], geo="1 2")
    await api.post(f"/api/forms/{key}/submissions?from=surveyjs", {"number": "many", "undeclared": "kept"})
    found = sheets(await download(api, key))
    assert all(len(name) <= 31 and len(rows) <= 3 for name, rows in found.items())
    cells = [cell for rows in found.values() for row in rows for cell in row.values() if isinstance(cell, str)]
    assert max(len(cell.encode("utf-16-le")) for cell in cells) <= 2 * 32_767
    await assert_reads_back(server, api, key, publish, tmp_path / "t.xlsx")


@pytest.mark.only_on("sqlite", "postgres")
async def test_an_export_is_cut_down_by_a_condition_and_a_period(api, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_STEP_SECONDS", 0)
    for day, hazard in ((3, "fire"), (1, "fire"), (2, "fire"), (2, "water"), (2, "fire"), (4, "fire")):
        await api.post(
            "/api/forms/t/submissions", {"answers": {"hazards": [hazard]}, "submitted_at": f"2026-03-0{day}"}
        )
    file = tmp_path / "some.XLSX"
    await cli.text("export", "t", file, "--when", "hazards.fire", "--since", "2026-03-02", "--until", "2026-03-04")
    assert [row["_respondent_id"] for row in sheets(file.read_bytes())["t"]] == [3, 5, 1]
    assert "nothing" in await cli.failure("export", "t", file, "--when", "nothing")
    assert "--format" in await cli.failure("export", "t", tmp_path / "t.ods")
    assert (await api.send("GET", "/api/forms/t/export?format=xls")).status == 422


async def test_a_zip_has_the_workbook_and_the_files_and_names_those_that_are_gone(server, api):
    form = await api.publish_example()
    number = (await api.submit_example())["respondent_id"]
    archive, folder = (
        zipfile.ZipFile(io.BytesIO(await download(api, form["id"], format="zip"))),
        f"{form['id']}-{number}",
    )
    assert archive.namelist() == [f"{folder}/evidence.txt", f"{folder}/submission.json", "site-inspection.xlsx"]
    [row] = sheets(archive.read("site-inspection.xlsx"))["site_inspection"]
    assert archive.read(f"{folder}/evidence.txt") == (await api.send("GET", row["evidence"])).body
    files = server.service.relay.exports.store.files
    await files.remove([each async for ids in files.older_than(2**40) for each in ids])
    archive = zipfile.ZipFile(io.BytesIO(await download(api, form["id"], format="zip")))
    assert archive.read("missing-files.txt").decode() == f"{folder}/evidence.txt\n"


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_workbook_reads_back_and_a_changed_row_is_refused(server, api, cli, tmp_path):
    form = await api.publish_example()
    await api.submit_example()
    await assert_reads_back(server, api, form["id"], lambda to: to.publish_example(), file := tmp_path / "t.xlsx")
    await api.submit(form="t", note="old", hazards=["fire"], members=[{"Full name": "Ann"}])
    await api.post("/api/forms?confirm=true", {"key": "t", "name": "T", "questions": QUESTIONS[:1]})
    await cli.text("export", "t", file)
    assert (await cli.json("submit", "t", file))["known"] == 1
    workbook = openpyxl.load_workbook(file)
    workbook["t"]["M2"] = "new"
    workbook.save(file)
    finished = await cli.run("submit", "t", file)
    assert (finished.status, 'another answer to "note"' in finished.err) == (1, True)


async def test_a_workbook_that_a_person_has_changed_is_read_or_refused_with_its_cause(api, cli, tmp_path):
    await api.submit(form="t", hazards=["fire"], geo="1.5 2")
    await api.publish(key="copy", questions=QUESTIONS)
    workbook, file = openpyxl.load_workbook(io.BytesIO(await download(api))), tmp_path / "t.xlsx"
    sheet = workbook["t"]
    for heading, cell in zip(*sheet.rows, strict=True):
        cell.value = {"geo": None, "hazards": "Fire", "date": "2 Mar 2026"}.get(heading.value, cell.value)
        heading.value = heading.value.upper()
    sheet.title = "Renamed"
    sheet.append(["Total", 1])
    workbook.save(file)
    assert "row of totals" in (await cli.run("submit", "copy", file)).err
    sheet.delete_rows(3)
    workbook.save(file)
    assert 'do not fit their question: "hazards"' in await cli.text("submit", "copy", file)
    [[*_, answers]] = await submissions(api, "copy")
    assert answers == {"hazards": ["Fire"], "date": "2026-03-02", "geo": "1.5 2"}


async def test_public_records_read_back(server, api, tmp_path):
    folders = [*sample("xform-pairs").iterdir(), *sample("xlsform-pairs").iterdir()]
    pairs = [(next(filter(is_form, each.iterdir()), None), each) for each in folders if each.is_dir()]
    pairs += [(form, form.parent) for form in sample("").glob("kobo-json/*/asset.json")]
    pairs += [(sample("surveyjs/all_types/test_survey_schema.json"), sample("surveyjs/all_types"))]
    cli, done = OwnerAtTerminal(server.url, api.token), 0
    for number, (form_file, records) in enumerate(sorted(pair for pair in pairs if pair[0])):
        part = ("file", form_file.name, form_file.read_bytes())
        reply = await api.send("POST", f"/api/forms?key=f{number}", data=multipart(part))
        if reply.status == 201:
            await cli.run("submit", f"f{number}", records)
        if reply.status == 201 and await submissions(api, f"f{number}"):
            publish = lambda to, part=part: to.post("/api/forms", data=multipart(part))  # noqa: E731
            await assert_reads_back(server, api, f"f{number}", publish, tmp_path / "t.xlsx", f"{number}@example.org")
            done += 1
    assert done >= 10


@settings(max_examples=60)
@given(generated.revisions())
def test_any_answers_read_back(revision):
    out, form = io.BytesIO(), revision.form
    export = WorkbookExport([form], out, io.BytesIO())
    export.add(replace(revision, form_version=1), ExampleLinks())
    list(export.finish())
    options = {"encoding": None, "date_order": None, "decimal_mark": None, "limits": Limits()}
    [row] = read_spreadsheet(out.getvalue(), form, **options)
    checker = AnswerChecker(form, lambda _, wanted: LookedUp(id=wanted, name="", values={}), is_row=True)
    answers = checker.check(row.submission["answers"], completed=False)
    assert comparable_values(form, answers) == comparable_values(form, revision.answers)


def open_files(folder):
    found = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found += [link] if link.readlink().is_relative_to(folder) and link.readlink() != folder else []
    return found


@pytest.mark.parametrize("file_format", ["xlsx", "zip", "csv"])
async def test_temporary_files_have_no_name_and_end_with_the_export(server, api, cli, file_format):
    await api.submit(form="t", note="x")
    relay = server.service.relay
    export = await relay.exports.start(Caller(1), "t", Wanted(), file_format)
    if file_format != "zip":
        await anext(export.content)
        assert (len(open_files(relay.scratch)), list(relay.scratch.iterdir())) == (1, [])
    export.close()
    await download(api, format=file_format)
    await asyncio.wrap_future(exports._thread.submit(lambda: None))
    assert open_files(relay.scratch) == []


async def test_a_download_that_breaks_off_is_not_saved(server, api, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "_STEP_SECONDS", 0)
    for note in "ab":
        await api.submit(form="t", note=note)
    add = WorkbookExport.add

    def fail_at_the_second(export, revision, links):
        if revision.answers["note"] == "b":
            raise NotFound("It is gone.")
        add(export, revision, links)

    monkeypatch.setattr(WorkbookExport, "add", fail_at_the_second)
    (tmp_path / "out").mkdir()
    (file := tmp_path / "out" / "t.xlsx").write_text("yesterday's")
    assert "Nothing was saved" in await cli.failure("export", "t", file)
    assert [each.read_text() for each in file.parent.iterdir()] == ["yesterday's"]
    reply = await api.send("GET", "/api/forms/t/export?format=csv")
    assert int(reply.headers["content-length"]) == len(reply.body)
