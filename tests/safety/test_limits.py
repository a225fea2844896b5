"""Each limit just under and just over, on a real process whose memory is capped."""

import base64
import hashlib
import io
import json
import random
import re
import zipfile
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import openpyxl
import pytest
import pytest_asyncio

from formrelay.base.limits import MIB
from formrelay.base.settings import StorageSettings
from tests.safety.wire import SUBMISSIONS, connect, head
from tests.support.api import Api, multipart
from tests.support.process import ServerProcess, formrelay

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.timeout(120)]

# At their defaults, what is just under these is slow to store. The rest are at their defaults.
LOWERED = {"options": 20_000, "model-rows": 20_000, "unpacked-bytes": 20 * MIB, "submissions-per-minute": 50}
BLOCK = random.Random(1).randbytes(3 * 1024)


class Capped:
    def __init__(self, process, api):
        self.process, self.api = process, api

    def _memory(self, field):
        return (
            int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.process.process.pid}/status").read_text())[1]) * 1024
        )

    @contextmanager
    def adding_less_than(self, size):
        Path(f"/proc/{self.process.process.pid}/clear_refs").write_text("5")  # forgets the peak so far
        before = self._memory("VmRSS")
        yield
        added = self._memory("VmHWM") - before
        print(f"added {added / MIB:.1f} MiB")
        assert added < size


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def capped(tmp_path_factory):
    storage = StorageSettings(tmp_path_factory.mktemp("limits") / "data")
    owner = await formrelay("owner", "add", "owner@example.org", "--json", "--data-dir", storage.data_dir)
    flags = [f"--max-{name}={value}" for name, value in LOWERED.items()]
    async with (
        ServerProcess(storage, *flags, wrapper=("prlimit", f"--data={1536 * MIB}")) as process,
        aiohttp.ClientSession() as session,
    ):
        api = Api(session, process, json.loads(owner.out)["token"])
        await api.publish()
        yield Capped(process, api)
    assert [line for line in process.log if "Traceback" in line or "  File " in line] == []


async def streamed(*pieces):
    """Chunked, so that the server cannot tell the size beforehand."""
    for piece in pieces:
        for chunk in [piece] if isinstance(piece, bytes) else piece:
            yield chunk


def repeated(block, size):
    count, rest = divmod(size, len(block) * 64)
    return [block * 64] * count + [(block * 64)[:rest]]


def upload(shape, count, total=100 * MIB - 32 * 1024):
    """Where to post `count` files in about `total` bytes, how, and the size of each."""
    each = total // count // 4 * 4
    names = [f"{number}.bin" for number in range(count)]
    part = '--b\r\nContent-Disposition: form-data; name="{}"; filename="{}"\r\n\r\n'.format
    as_parts = {"Content-Type": "multipart/form-data; boundary=b"}
    if shape == "multipart":
        pieces = [(part("submission", "s") + json.dumps({"answers": {"photo": names}})).encode()]
        for name in names:
            pieces += [b"\r\n" + part("file", name).encode(), repeated(BLOCK, each)]
        return SUBMISSIONS, as_parts, [*pieces, b"\r\n--b--\r\n"], each
    member = '"content": "data:a/b;base64,' if "surveyjs" in shape else '"base64": "'
    pieces = [
        b'{"photo": [' if "surveyjs" in shape else b'{"key": "%s %d", "answers": {"photo": [' % (shape.encode(), count)
    ]
    for name in names:
        pieces += [f'{{"name": "{name}", {member}'.encode(), repeated(base64.b64encode(BLOCK), each), b'"},']
    pieces[-1] = b'"}]}' if "surveyjs" in shape else b'"}]}}'
    if shape in ("json", "surveyjs"):
        return SUBMISSIONS + "?from=surveyjs" * (shape == "surveyjs"), {}, pieces, each // 4 * 3
    pieces = [part("surveyjs" if "surveyjs" in shape else "submission", "s").encode(), *pieces, b"\r\n--b--\r\n"]
    return SUBMISSIONS + "/batch" * ("batch" in shape), as_parts, pieces, each // 4 * 3


@pytest.mark.parametrize(
    ("shape", "count"),
    [(shape, count) for shape in ("multipart", "json", "surveyjs") for count in (1, 100)]
    + [("json in a part", 1), ("surveyjs in a batch", 1)],
)
async def test_100_mib_of_files_add_less_than_30_mib_of_memory(capped, shape, count):
    path, headers, pieces, size = upload(shape, count)
    with capped.adding_less_than(30 * MIB):
        stored = await capped.api.post(path, data=streamed(*pieces), headers=headers)
    address = f"/api/submissions/{stored.get('items', [stored])[0]['id']}"
    links = re.findall(r'http://[^"]+/files/\w+', json.dumps(await capped.api.get(address)))
    assert len(links) == count
    content = (await capped.api.send("GET", links[-1])).body
    assert hashlib.sha256(content).digest() == hashlib.sha256(b"".join(repeated(BLOCK, size))).digest()
    await capped.api.delete(address)


@pytest.mark.parametrize(("size", "status"), [(100 * MIB, 201), (100 * MIB + 1, 413)])
async def test_a_request_is_at_most_100_mib(capped, size, status):
    path, headers, pieces, _ = upload("multipart", 1)
    sent = sum(len(piece) if isinstance(piece, bytes) else sum(map(len, piece)) for piece in pieces)
    with capped.adding_less_than(30 * MIB):
        reply = await capped.api.send(
            "POST", path, data=streamed(*pieces[:-1], bytes(size - sent), pieces[-1]), headers=headers
        )
    assert reply.status == status
    assert status == 201 or "100 MiB" in reply.detail


@pytest.mark.parametrize(
    ("query", "content_type", "start"),
    [
        ("", "application/json", b'{"answers": {"note": "'),
        ("?from=surveyjs", "application/json", b'{"note": "'),
        ("?from=kobo", "application/json", b'{"_id": 1, "note": "'),
        ("", "text/xml", b"<data><note>"),
    ],
)
async def test_endless_answers_are_refused_long_before_they_have_all_come(capped, query, content_type, start):
    with capped.adding_less_than(10 * MIB):
        async with connect(capped.process) as wire:
            await wire.send(
                head("POST", SUBMISSIONS + query, capped.api.token, Content_Type=content_type, Content_Length=100 * MIB)
            )
            await wire.send(start + b"x" * 6 * MIB)
            status, problem = await wire.reply()
    assert (status, "5 MiB" in problem["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("query", "start", "end"),
    [("?from=surveyjs", b'{"note": "data:', b'"}'), ("?from=surveyjs", b'{"photo": "data:a/b;base64,!', b'"}')],
)
async def test_answers_cannot_pass_for_files(capped, query, start, end):
    with capped.adding_less_than(30 * MIB):
        reply = await capped.api.send(
            "POST", SUBMISSIONS + query, data=streamed(start, repeated(b"x" * 4096, 50 * MIB), end)
        )
    assert (reply.status, "5 MiB" in reply.detail) == (413, True)


def question(key, kind="SINGLE_LINE", **parts):
    return {"key": key, "type": kind, "text": "?", **parts}


def form(key, questions):
    return "POST", "/api/forms", json.dumps({"key": key, "name": key, "questions": questions}).encode()


def answers(size):
    return (
        "POST",
        SUBMISSIONS,
        b'{"key": "large", "answers": {"note":"%s"}}' % (b"x" * (size - len('{"note":""}'))),
    )


def form_file(size):
    method, path, body = form("padded", [question("a")])
    return method, path, body.ljust(size)


def unpacked(size):
    book, packed = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "name"], ["1", "one"]):
        book.active.append(row)
    book.save(packed)
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(size - sum(member.file_size for member in archive.infolist())))
    return "PUT", "/api/models/packed", multipart(("file", "packed.xlsx", packed.getvalue()))


def questions(count):
    return form("questions", [question(f"q{number}") for number in range(count)])


def options(count):
    return form("options", [question("q", "DROPDOWN", options=[{"key": f"o{number}"} for number in range(count)])])


def model_rows(count):
    table = "id,name\n" + "".join(f"{number},row {number}\n" for number in range(count))
    return "PUT", "/api/models/rows", multipart(("file", "rows.csv", table.encode()))


def repeats(depth):
    inner = question("innermost")
    for level in range(depth):
        inner = question(f"r{level}", "REPEAT", questions=[inner])
    return form("repeats", [inner])


def json_nesting(depth):
    return "POST", SUBMISSIONS + "?from=surveyjs", b'{"a":' * depth + b"1" + b"}" * depth


def xml_nesting(depth):
    return "POST", SUBMISSIONS, aiohttp.BytesPayload(b"<a>" * depth + b"1" + b"</a>" * depth, content_type="text/xml")


def condition(text):
    destination = {"url": "http://127.0.0.1:1/", "when": text, "events": ["deleted"]}
    return "POST", "/api/forms/visits/destinations", json.dumps(destination).encode()


def condition_length(length):
    return condition("note = '".ljust(length - 1, "x") + "'")


def condition_nesting(depth):
    return condition("(" * depth + "status.safe" + ")" * depth)


@pytest.mark.parametrize(
    ("build", "limit", "flag"),
    [
        (answers, 5 * MIB, "answers-bytes"),
        (form_file, 50 * MIB, "file-bytes"),
        (unpacked, LOWERED["unpacked-bytes"], "unpacked-bytes"),
        (questions, 10_000, "questions"),
        (options, LOWERED["options"], "options"),
        (model_rows, LOWERED["model-rows"], "model-rows"),
        (repeats, 10, "repeat-depth"),
        (json_nesting, 100, "nesting"),
        (xml_nesting, 100, "nesting"),
        (condition_length, 10_000, "condition-length"),
        (condition_nesting, 100, "condition-nesting"),
    ],
)
async def test_a_limit_admits_its_size_and_refuses_one_more_by_name(capped, build, limit, flag):
    async def send(size):
        method, path, body = build(size)
        return await capped.api.send(method, path, data=io.BytesIO(body) if isinstance(body, bytes) else body)

    with capped.adding_less_than(40 * MIB):
        over = await send(limit + 1)
    assert (over.status, f"--max-{flag}" in over.detail) == (413 if "bytes" in flag else 422, True), over.detail
    under = await send(limit)
    assert under.status in (200, 201), under.detail


@pytest.mark.parametrize(("build", "count"), [(options, 500_001), (questions, 100_000)])
async def test_a_form_with_far_too_many_parts_is_refused_before_they_are_read(capped, build, count):
    method, path, body = build(count)
    with capped.adding_less_than(40 * MIB):
        reply = await capped.api.send(method, path, data=io.BytesIO(body))
    assert (reply.status, f"--max-{build.__name__}" in reply.detail) == (422, True)


async def test_a_payload_is_at_most_100_mib(capped):
    wordy = question("a") | {"text": "x" * (MIB - 2048)}
    await capped.api.publish(key="wordy", questions=[question("r", "REPEAT", questions=[wordy])])
    for entries, status in [(100, 200), (101, 413), (10_000, 413)]:
        stored = await capped.api.submit(form="wordy", r=[{"a": "1"}] * entries)
        with capped.adding_less_than(250 * MIB):
            reply = await capped.api.send("GET", f"/api/submissions/{stored['id']}/payload")
        assert reply.status == status
    assert "--max-payload-bytes" in reply.detail


async def test_a_submit_token_is_throttled_and_no_other_with_it(capped):
    phone, other = await capped.api.new_token("submit"), await capped.api.new_token("submit")
    for _ in range(LOWERED["submissions-per-minute"]):
        await phone.submit()
    reply = await phone.send("POST", SUBMISSIONS, {"answers": {}})
    assert (reply.status, reply.headers["Retry-After"]) == (429, "60")
    assert "--max-submissions-per-minute" in reply.detail
    assert (await other.submit())["revision"] == 1


async def test_xml_with_entities_is_refused(capped):
    xml = b'<!DOCTYPE a [<!ENTITY e "text">]><a><note>&e;</note></a>'
    reply = await capped.api.send("POST", SUBMISSIONS, data=xml, headers={"Content-Type": "text/xml"})
    assert (reply.status, "DOCTYPE" in reply.detail) == (422, True)


async def test_a_list_of_large_submissions_comes_in_shorter_pages(capped):
    await capped.api.publish(key="large")
    stored = [await capped.api.submit(form="large", note="x" * (MIB - 100)) for _ in range(20)]
    assert len((await capped.api.get("/api/forms/large/submissions", limit=1000))["items"]) < 10
    listed = await capped.api.items("/api/forms/large/submissions")
    assert [each["id"] for each in listed] == [each["id"] for each in stored]


LONG_NAME = "n" * 40_000


@pytest.mark.parametrize(
    ("query", "content_type", "body"),
    [
        ("", "text/xml", f"<a><{LONG_NAME}>{'<b>1</b>' * 50_000}</{LONG_NAME}></a>"),
        ("?from=kobo", "application/json", json.dumps({"_id": 1, LONG_NAME: [1] * 50_000})),
    ],
    ids=["xml", "kobo"],
)
async def test_a_long_name_is_not_copied_for_each_value_below_it(capped, query, content_type, body):
    with capped.adding_less_than(150 * MIB):
        reply = await capped.api.send("POST", SUBMISSIONS + query, data=body, headers={"Content-Type": content_type})
    assert (reply.status, "--max-answers-bytes" in reply.detail) == (413, True)


async def test_a_large_object_cannot_be_looked_up_without_end(capped):
    await capped.api.put("/api/models/big", data=multipart(("file", "big.csv", b"id,name\n1," + b"x" * 60_000)))
    await capped.api.publish(
        key="big", questions=[question("r", "REPEAT", questions=[question("a", "LOOKUP", model="big")])]
    )
    with capped.adding_less_than(50 * MIB):
        reply = await capped.api.send("POST", "/api/forms/big/submissions", {"answers": {"r": [{"a": 1}] * 50_000}})
    assert (reply.status, "--max-answers-bytes" in reply.detail) == (413, True)


async def test_many_blank_keys_are_all_kept_under_short_names(capped):
    blanks = {format(number, "b").replace("0", " ").replace("1", "\t"): "x" for number in range(20_000)}
    stored = await capped.api.post(SUBMISSIONS + "?from=surveyjs", blanks)
    assert len((await capped.api.get(f"/api/submissions/{stored['id']}"))["answers"]) == len(blanks)


async def test_a_large_link_cannot_be_named_without_end(capped):
    await capped.api.publish(
        key="linked", questions=[question("r", "REPEAT", questions=[question("f", "FILE_UPLOAD")])]
    )
    record = {"_id": 1, "r": [{"r/f": "a"}] * 5000, "_attachments": [{"filename": "a", "download_url": "x" * 500_000}]}
    with capped.adding_less_than(50 * MIB):
        reply = await capped.api.send("POST", "/api/forms/linked/submissions?from=kobo", record)
    assert (reply.status, "--max-answers-bytes" in reply.detail) == (413, True)
