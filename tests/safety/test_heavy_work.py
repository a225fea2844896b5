"""One owner's heaviest reports and payloads stay within their limits, and out of the way of others."""

import asyncio
import json
import tempfile
import tracemalloc
from dataclasses import replace

import pytest
from standardwebhooks import Webhook

from formrelay.app.submissions import reports
from formrelay.base import fair_semaphore
from formrelay.base.limits import MIB
from formrelay.base.packed import pack
from tests.support.pictures import picture
from tests.support.stored import photo

NOTE = {"key": "note", "type": "SINGLE_LINE", "text": "Note"}


async def with_entries(api, question, entries):
    """Publishes a form with one question in a repeat, submits to it, and returns the submission's path."""
    await api.publish(key="heavy", questions=[{"key": "rows", "type": "REPEAT", "text": "R", "questions": [question]}])
    return f"/api/submissions/{(await api.submit(form='heavy', rows=entries))['id']}"


async def links_of(api, path):
    return (await api.get(f"{path}/payload", rbr_link="true", data="simple"))["Respondent"]


@pytest.mark.parametrize(
    ("limits", "flag"),
    [
        ({"pdf_memory_bytes": 150 * MIB, "pdf_seconds": 60}, "--max-pdf-memory-bytes"),
        ({"pdf_seconds": 1}, "--max-pdf-seconds"),
    ],
)
async def test_a_pdf_past_a_limit_is_refused_and_its_page_still_opens(server, api, limits, flag):
    await server.restart(limits=replace(server.settings.limits, **limits))
    links = await links_of(api, await with_entries(api, NOTE, [{"note": f"entry {n}"} for n in range(25_000)]))
    refused = await server.api().send("GET", links["rbrPdfLink"])
    assert (refused.status, flag in refused.detail) == (413, True)
    assert list(server.service.store.scratch.iterdir()) == []
    assert b"entry 24999" in (await server.api().send("GET", links["rbrLink"])).body


async def test_a_pdf_has_its_photos_and_needs_no_temporary_folder(server, api, tmp_path, monkeypatch):
    submission = await api.submit(photo=photo(picture()))
    (temporary := tmp_path / "temporary").mkdir()
    untouched = temporary.stat().st_mtime_ns
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    reply = await api.send("GET", f"/api/submissions/{submission['id']}/report.pdf")
    assert b"/DCTDecode" in reply.body
    assert (temporary.stat().st_mtime_ns, list(server.service.store.scratch.iterdir())) == (untouched, [])


async def test_one_owners_pdfs_wait_for_each_other_and_hold_up_nobody_else(server, api, monkeypatch):
    other = await server.new_owner("other@example.org")
    await other.publish()
    mine, theirs = await api.submit("mine"), await other.submit("theirs")
    link = (await links_of(api, f"/api/submissions/{mine['id']}"))["rbrPdfLink"]
    begun, finish, make_pdf = asyncio.Event(), asyncio.Event(), reports.make_pdf

    async def slow_for_mine(revision, *arguments):
        if revision.key == "mine":
            begun.set()
            await finish.wait()
        return await make_pdf(revision, *arguments)

    monkeypatch.setattr(reports, "make_pdf", slow_for_mine)
    waiting = asyncio.gather(*(server.api().send("GET", link) for _ in range(9)))
    await begun.wait()
    await other.edit(theirs, note="edited")
    assert (await other.send("GET", f"/api/submissions/{theirs['id']}/report.pdf")).body.startswith(b"%PDF")
    monkeypatch.setattr(fair_semaphore, "_LONGEST_WAIT_SECONDS", 0)
    refused = await server.api().send("GET", link)
    assert (refused.status, refused.detail) == (503, "Too many PDFs are waiting to be made. Try again later.")
    await api.delete(f"/api/submissions/{mine['id']}")
    finish.set()
    assert sorted(reply.status for reply in await waiting) == [200] + [404] * 8


async def test_a_report_page_is_limited_like_a_payload(server, api):
    await server.restart(limits=replace(server.settings.limits, payload_bytes=MIB))
    links = await links_of(api, await with_entries(api, NOTE | {"text": "long " * 200}, [{"note": "a"}] * 2000))
    refused = await server.api().send("GET", links["rbrLink"])
    assert (refused.status, "--max-payload-bytes" in refused.detail) == (413, True)


async def test_a_large_payload_arrives_whole_and_signed(api, receiver):
    choice = {"key": "place", "type": "PICK_ONE", "text": "P", "options": [{"key": f"o{n}"} for n in range(5000)]}
    await with_entries(api, choice, [])
    added = await api.add_destination(receiver.url, form="heavy", data="full")
    await api.submit(form="heavy", rows=[{"place": "o7"}] * 3)
    [request] = await receiver.wait_for(1)
    assert int(request.headers["Content-Length"]) == len(request.body) > MIB
    Webhook(added["secret"]).verify(request.body, dict(request.headers))
    assert [len(question["Fields"]) for question in request.json["Response"]] == [5000] * 3


async def test_large_documents_take_little_memory_and_do_not_hold_up_a_small_one():
    fields = [json.dumps({"AnswerID": number, "Value": None}).encode() for number in range(5000)]
    entry, finished = b"".join(fields), []

    async def build(name, entries):
        packed = await pack(entry for _ in range(entries))
        finished.append(name)
        return packed

    tracemalloc.start()
    try:
        large, *_ = await asyncio.gather(*(build("large", 50) for _ in range(6)), build("small", 1))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (finished[0], b"".join(large)) == ("small", entry * 50)
    assert peak < len(large)
