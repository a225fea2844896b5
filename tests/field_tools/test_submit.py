"""`formrelay submit`."""

import json

import pytest
from aiohttp import web

from formrelay.base.limits import MIB, Limits
from tests.field_tools.phone import WELLS, instance
from tests.support.api import multipart
from tests.support.kobo import UID, asset, record
from tests.support.process import formrelay
from tests.support.receiver import Receiver

VISITS = "/api/forms/visits/submissions"


@pytest.fixture
def folder(tmp_path):
    def fill(files):
        for name, content in files.items():
            path = tmp_path / "in" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "in"

    return fill


def visit(key, **answers):
    return json.dumps({"key": key, "answers": answers})


@pytest.mark.only_on("sqlite", "postgres")
async def test_records_keep_their_order_and_each_refusal_names_its_place(api, run, folder):
    lines = [visit(f"line {number}") for number in range(450)]
    files = folder(
        {
            "1.jsonl": "\r\n".join([*lines, "", "{broken", visit("bad", status="sfe"), visit("line 0", note="x")]),
            "2.json": json.dumps([json.loads(visit("listed"))], indent=2).encode("utf-16"),
            "10.csv": "key;Status\nrow;SAFE\n",
            "11.json": "\ufeff" + visit("with file", photo="a.jpg"),
            "a.jpg": b"123",
            "~$10.csv": b"\0",
        }
    )
    finished = await run("submit", "visits", files)
    assert (finished.status, finished.counts) == (1, (453, 0, 0, 3))
    assert [each["place"][-8:] for each in finished.json["refusals"]] == ["line 452", "line 453", "line 454"]
    stored = await api.items(VISITS)
    assert [each["key"] for each in stored] == [*(f"line {n}" for n in range(450)), "listed", "row", "with file"]
    assert stored[-1]["answers"]["photo"][0]["size"] == 3
    assert (await run("submit", "visits", files)).counts == (0, 0, 453, 3)


async def test_a_phones_folder_comes_out_right_whatever_its_files_are_called(api, phone, run, folder, delivered):
    files = folder(
        {
            "a/a.xml": instance("uuid:3", "uuid:2", name="third", photo="table.csv"),
            "b/b.xml": instance("uuid:2", "uuid:1", name="secret.txt", photo="table.csv"),
            "b/secret.txt": "typed, not attached",
            "c/c.xml": instance("uuid:1", name="first", photo="table.csv", sketch="../b/secret.txt"),
            "c/table.csv": "a,b",
            "wells.xlsx": WELLS,
        }
    )
    finished = await run("submit", "wells", files)
    assert (finished.status, finished.counts) == (0, (1, 2, 0, 0))
    documents = await delivered()
    assert [each["Answers"]["name"] for each in documents] == ["first", "secret.txt", "third"]
    assert (documents[2]["Answers"]["photo"][0]["size"], documents[0]["Answers"]["sketch"][0]["size"]) == (3, None)
    assert await api.items(f"/api/submissions/{documents[0]['Respondent']['SubmissionID']}/original/files") == []


async def test_another_forms_instance_in_a_folder_is_refused_until_its_file_is_named(phone, run, folder):
    no_id = b'<data xmlns="http://example.org/any"><name>C</name></data>'
    files = folder({"a.xml": instance("uuid:1"), "b.xml": instance("uuid:2", form="another"), "c.xml": no_id})
    finished = await run("submit", "wells", files)
    assert (finished.status, finished.counts) == (1, (2, 0, 0, 1))
    assert 'of the form "another"' in finished.json["refusals"][0]["detail"]
    assert (await run("submit", "wells", files / "a.xml", files / "b.xml")).counts == (1, 0, 1, 0)


async def test_files_that_add_up_to_more_than_a_request_go_in_pieces(server, phone, run, folder, delivered):
    await server.restart(limits=Limits(request_bytes=9 * MIB))
    files = folder({"i.xml": instance(photo="a.jpg", sketch="b.jpg"), "a.jpg": bytes(5 * MIB), "b.jpg": bytes(5 * MIB)})
    assert (await run("submit", "wells", files / "i.xml")).counts == (1, 0, 0, 0)
    [document] = await delivered()
    assert [document["Answers"][key][0]["size"] for key in ("photo", "sketch")] == [5 * MIB] * 2


async def test_a_server_with_a_low_limit_refuses_only_the_record_that_is_over_it(server, run, folder):
    await server.restart(limits=Limits(request_bytes=2000))
    lines = [visit(str(number), note="x" * (3000 if number == 5 else 300)) for number in range(20)]
    assert (await run("submit", "visits", folder({"a.jsonl": "\n".join(lines)}))).counts == (19, 0, 0, 1)


async def test_saved_kobo_pages_are_taken_oldest_edit_first_and_a_short_one_is_pointed_out(api, run, folder):
    await api.post("/api/forms", asset())
    page = {"count": 30, "next": None, "results": [record(1, "third", 2), record(2)]}
    files = folder({"a.json": json.dumps(page), "b.json": json.dumps([record(1, "first"), record(1, "second", 1)])})
    finished = await run("submit", UID, files)
    assert finished.counts == (2, 2, 0, 0)
    assert "2 of Kobo's 30 records" in finished.err
    assert (await api.items(f"/api/forms/{UID}/submissions"))[1]["answers"]["name"] == "third"


async def test_saved_pages_that_are_complete_between_them_get_no_warning(api, run, folder):
    await api.post("/api/forms", asset())
    files = folder({f"{number}.json": json.dumps({"count": 2, "results": [record(number)]}) for number in (1, 2)})
    finished = await run("submit", UID, files)
    assert (finished.counts, "Kobo's" in finished.err) == ((2, 0, 0, 0), False)


async def test_from_says_that_bare_answers_are_a_surveyjs_result(run, folder):
    files = folder({"result.json": '{"status": "safe"}'})
    assert (await run("submit", "visits", files)).counts == (0, 0, 0, 1)
    assert (await run("submit", "visits", files, "--from", "surveyjs")).counts == (1, 0, 0, 0)


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_dry_run_says_what_each_destination_would_get_and_stores_nothing(
    server, api, receiver, phone, run, folder, delivered
):
    await api.add_destination(f"{receiver.url}/a", "wells", when='name = "A"')
    files = folder({"1.xml": instance("uuid:1", name="A"), "2.xml": instance("uuid:2", "uuid:1", name="B")})
    finished = await run("submit", "wells", files, "--dry-run")
    assert finished.counts == (1, 1, 0, 0)
    got = [(each["created"], each["modified"], each["deleted"]) for each in finished.json["destinations"]]
    assert got == [(1, 1, 0), (1, 0, 1)]
    words = await formrelay("submit", "wells", files, "--dry-run", FORMRELAY_URL=server.url, FORMRELAY_TOKEN=api.token)
    assert f"({receiver.url}/a) would get 1 created, 1 deleted." in words.out
    assert await api.items("/api/forms/wells/submissions") == await api.items("/api/deliveries") == []
    assert await delivered() == []


async def test_a_submit_token_cannot_learn_of_destinations_by_a_dry_run(api):
    public = await api.new_token("submit")
    reply = await public.send("POST", f"{VISITS}/batch?dry_run=true", data=multipart(submission=visit("a")))
    assert reply.status == 403


async def test_a_batch_takes_only_as_many_records_as_the_token_may_still_send(server, api):
    await server.restart(limits=Limits(submissions_per_minute=2))
    public = await api.new_token("submit")
    parts = [("submission", "s.json", visit(key).encode()) for key in "abc"]
    assert [each["result"] for each in (await public.post(f"{VISITS}/batch", data=multipart(*parts)))["items"]] == [
        "new",
        "new",
    ]
    assert (await public.send("POST", f"{VISITS}/batch", data=multipart(parts[2]))).status == 429


async def test_a_batch_ends_once_its_answers_add_up_to_the_largest_submission(server, api):
    await api.post("/api/forms", asset())
    await server.restart(limits=Limits(answers_bytes=10_000))
    # Each answer is kept under its full name, so the answers are ten times the size of the record.
    parts = [("kobo", "r.json", json.dumps({"_id": number, "x" * 400: [1] * 15}).encode()) for number in range(8)]
    reply = await api.post(f"/api/forms/{UID}/submissions/batch", data=multipart(*parts))
    assert [each["result"] for each in reply["items"]] == ["new", "new"]


async def test_a_batch_keeps_a_submit_token_to_its_own_form_and_records(api):
    await api.post("/api/forms", asset())
    batch, public = f"/api/forms/{UID}/submissions/batch", await api.new_token("submit", UID)
    first, edit, other = (
        ("kobo", "r.json", json.dumps(each).encode()) for each in (record(1), record(1, "B", 1), record(2))
    )
    await api.post(batch, data=multipart(first))
    reply = await public.post(batch, data=multipart(edit, other, ("file", "unused.jpg", b"1"), other))
    assert [each.get("status") for each in reply["items"]] == [403, 422, None]
    assert (await public.send("POST", f"{VISITS}/batch", data=multipart(submission=visit("a")))).status == 403


async def test_no_row_is_sent_of_a_table_whose_last_row_names_an_unknown_object(api, run, folder):
    await api.publish_example()
    files = folder({"visits.csv": "key,site\na,S-014\nb,S-999\n"})
    finished = await run("submit", "site-inspection", files)
    assert (finished.status, finished.counts) == (1, (0, 0, 0, 1))
    assert "row 3" in finished.err
    assert "S-999" in finished.err


async def test_the_flags_settle_what_a_table_leaves_open(api, run, folder):
    questions = [
        {"key": kind, "type": "SINGLE_LINE", "text": kind, "input": kind} for kind in ("text", "date", "number")
    ]
    await api.publish(questions=questions)
    files = folder({"visits.csv": "text;date;number\nÉté;03/04/2026;1,234\n".encode("cp1252")})
    flags = []
    for flag, value in (("--encoding", "cp1252"), ("--date-order", "dmy"), ("--decimal-mark", "comma")):
        assert flag in (await run("submit", "visits", files, *flags)).err
        flags += flag, value
    assert (await run("submit", "visits", files, *flags)).status == 0
    assert [each["answers"] for each in await api.items(VISITS)] == [
        {"text": "Été", "date": "2026-04-03", "number": 1.234}
    ]


async def test_a_server_that_asks_for_patience_gets_it(api, run, folder):
    refusals = [429, 503]

    async def relay(request):
        if request.method == "POST" and refusals:
            return web.Response(status=refusals.pop(), headers={"Retry-After": "0"})
        headers = {"Content-Type": request.headers.get("Content-Type", "text/plain")}
        reply = await api.send(request.method, request.path, data=request.body, headers=headers)
        return web.Response(status=reply.status, body=reply.body, content_type="application/json")

    async with Receiver() as proxy:
        proxy.reply = relay
        finished = await run("submit", "visits", folder({"a.json": visit("a")}), FORMRELAY_URL=proxy.url)
    assert (finished.status, finished.counts, refusals) == (0, (1, 0, 0, 0), [])


@pytest.mark.parametrize("above", ["// exported today", "```json"])
async def test_json_below_a_comment_or_a_fence_is_not_mistaken_for_a_table(run, folder, above):
    assert "code fence" in (await run("submit", "visits", folder({"a.json": f"{above}\n{visit('a')}"}))).err


async def test_a_missing_file_or_a_form_in_place_of_answers_is_explained(api, run, folder):
    files = folder({"a.json": visit("a"), "wells.xlsx": WELLS})
    assert "no file or folder" in (await run("submit", "visits", files / "a.json", files / "typo.json")).err
    assert "form add" in (await run("submit", "visits", files / "wells.xlsx")).err
    assert await api.items(VISITS) == []
