"""`formrelay submit` with exports, run twice, and as a dry run."""

import json
import zipfile

import pytest

from tests.field_tools.phone import instance
from tests.support.api import multipart
from tests.support.field_forms import xlsform
from tests.support.kobo import UID, asset, record

VISITS = "/api/forms/visits/submissions"
CENTRAL = {
    "hh.csv": "SubmissionDate,place-village,place-photo,office,KEY\n2026-03-01T10:00:00.000Z,Kita,a.jpg,x,uuid:1\n",
    "hh-members.csv": "age,PARENT_KEY,KEY\n41,uuid:1,uuid:1/members[1]\n9,uuid:1,uuid:1/members[2]\n",
    "media/a.jpg": "123",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


async def test_centrals_export_is_one_import_as_a_zip_a_folder_or_its_main_file(api, run, tmp_path):
    survey = (
        "type|name|label\nbegin_group|place|P\ntext|village|V\nimage|photo|F\nend_group\n"
        "begin_repeat|members|M\ninteger|age|A\nend_repeat"
    )
    await api.post("/api/forms", data=multipart(("file", "hh.xlsx", xlsform(survey, settings="form_id\nhh"))))
    with zipfile.ZipFile(tmp_path / "hh.zip", "w") as archive:
        for name, text in (CENTRAL | {"hh - audit.csv": "instance ID,event\nuuid:1,start\n"}).items():
            archive.writestr(name, text)
    finished = await run("submit", "hh", tmp_path / "hh.zip")
    assert (finished.counts, finished.json["undeclared"]) == ((1, 0, 0, 0), ["office"])
    assert '"hh - audit.csv" was not read' in finished.json["notes"][-1]
    [stored] = await api.items("/api/forms/hh/submissions")
    assert stored["answers"].pop("photo")[0]["size"] == 3
    assert stored["answers"] == {"village": "Kita", "members": [{"age": 41}, {"age": 9}], "office": "x"}
    folder = write(tmp_path / "in", CENTRAL)
    assert (await run("submit", "hh", folder, folder / "hh.csv")).counts == (0, 0, 2, 0)
    assert "only the entries of a repeat" in (await run("submit", "hh", folder / "hh-members.csv")).err


@pytest.mark.parametrize("newest", ["uuid:1", "uuid:2"])
async def test_an_edit_finds_the_row_of_centrals_export_that_it_replaces(api, run, tmp_path, newest):
    export = f"SubmissionDate,note,meta-instanceID,KEY\n2026-03-01T10:00:00.000Z,old,{newest},uuid:1\n"
    write(tmp_path, {"visits.csv": export, "edit.xml": instance("uuid:3", newest, "visits", note="new")})
    assert (await run("submit", "visits", tmp_path / "visits.csv")).counts == (1, 0, 0, 0)
    assert (await run("submit", "visits", tmp_path / "edit.xml")).counts == (0, 1, 0, 0)
    assert (await run("submit", "visits", tmp_path / "visits.csv")).counts == (0, 0, 1, 0)
    assert [each["answers"] for each in await api.items(VISITS)] == [{"note": "new"}]


@pytest.mark.only_on("sqlite", "postgres")
async def test_records_with_no_key_are_all_kept_once_even_after_an_interruption(api, run, tmp_path):
    one = '{"answers": {"status": "safe"}}'
    files = {"a.csv": "status\nsafe\nsafe\n", "b.jsonl": f"{one}\n{one}\n", "c.json": one, "d.json": one}
    folder = write(tmp_path / "in", files | {"e.xml": '<data id="visits"><note>x</note></data>'})
    assert (await run("submit", "visits", folder / "a.csv", folder / "c.json")).counts == (3, 0, 0, 0)
    (folder / "a.csv").rename(folder / "renamed.csv")
    assert (await run("submit", "visits", folder)).counts == (4, 0, 3, 0)
    assert (await run("submit", "visits", folder)).counts == (0, 0, 7, 0)
    assert [each["key"] for each in await api.items(VISITS)] == [None] * 7


async def test_a_later_export_of_google_forms_adds_only_the_new_responses(run, tmp_path):
    first = "Timestamp,status\n" + "6/22/2026 11:07:29,safe\n" * 2
    folder = write(tmp_path / "in", {"1.csv": first, "2.csv": first + "6/22/2026 11:07:30,safe\n"})
    assert (await run("submit", "visits", folder)).counts == (3, 0, 2, 0)


async def test_a_row_is_known_when_its_instance_has_come_from_the_phone(phone, run, tmp_path):
    files = {
        "1.xml": instance("uuid:1", name="A"),
        "2.csv": "SubmissionDate,name,meta-instanceID,KEY\n,A,uuid:1,uuid:1",
    }
    assert (await run("submit", "wells", write(tmp_path / "in", files))).counts == (1, 0, 1, 0)


async def test_kobos_records_can_edit_what_its_export_brought_but_another_export_cannot(api, run, tmp_path):
    await api.post("/api/forms", asset())
    row = f"name,_id,_uuid\n{{}},1,{record(1)['_uuid']}\n".format
    files = {"1.csv": row("first"), "2.csv": row("other"), "3.json": json.dumps(record(1, "second", 1))}
    finished = await run("submit", UID, write(tmp_path / "in", files))
    assert finished.counts == (1, 1, 0, 1)
    assert "an export does not replace them" in finished.err
    assert [each["answers"]["name"] for each in await api.items(f"/api/forms/{UID}/submissions")] == ["second"]
    assert (await run("submit", UID, tmp_path / "in" / "1.csv")).counts == (0, 0, 1, 0)


async def test_a_dry_run_counts_like_the_real_run_across_batches(phone, run, tmp_path):
    def lines(*records):
        return "\n".join(json.dumps({"key": key, "answers": {"name": name}}) for key, name in records)

    chain = {f"3/{n}.xml": instance(f"uuid:{n}", f"uuid:{n - 1}", name=f"edit {n}") for n in range(1, 211)}
    files = {
        "1.xml": instance("uuid:0", name="first"),
        "2.jsonl": lines(*((str(n), "a") for n in range(200)), ("0", "a"), ("1", "other")),
        "4.xml": instance("uuid:0", name="first"),
    }
    folder = write(tmp_path / "in", files | chain)
    dry = await run("submit", "wells", folder, "--dry-run")
    assert dry.counts == (await run("submit", "wells", folder)).counts == (201, 210, 2, 1)
    assert [(each["created"], each["modified"]) for each in dry.json["destinations"]] == [(201, 210)]


async def test_an_imported_instance_takes_its_own_time(api, phone, run, tmp_path):
    start, end = "<start>2020-01-02T09:00:00.000+03:00</start>", "<end>2020-01-02T10:00:00.000+03:00</end>"
    files = {
        "1.xml": f'<data id="wells">{start}{end}</data>',
        "2.xml": f'<data id="wells">{start}<end/></data>',
        "3.xml": f'<data id="wells" submissionDate="2021-01-01T00:00:00Z">{end}</data>',
    }
    await run("submit", "wells", write(tmp_path / "in", files))
    times = [each["submitted_at"][:16] for each in await api.items("/api/forms/wells/submissions")]
    assert times == ["2020-01-02T07:00", "2020-01-02T06:00", "2021-01-01T00:00"]


async def test_a_rows_file_can_link_only_to_the_web(api):
    row = json.dumps({"answers": {"photo": [{"name": "a.jpg", "url": "file:a.jpg"}]}}).encode()
    reply = await api.post(f"{VISITS}/batch", data=multipart(("row", "r.json", row)))
    assert "not an http or https address" in reply["items"][0]["detail"]
