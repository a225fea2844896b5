"""Base64 that stays on disk must mean exactly what it would in memory."""

import base64
import hashlib
import json
import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from formrelay.app.submissions.json_body import BASE64_MEMBER, DATA_URL, FileFinder, JsonBody
from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.store.files.scratch import LARGEST_IN_MEMORY, Scratch, UploadBuffer
from tests.safety.wire import SUBMISSIONS
from tests.support.api import multipart

CONTENT = random.Random(1).randbytes(200_001)
ENCODED = base64.b64encode(CONTENT).decode()
SPELLINGS = {
    "plain": lambda text: text,
    "PHP": lambda text: text.replace("/", "\\/"),
    ".NET": lambda text: text.replace("+", "\\u002B").replace("=", "\\u003d"),
    "a key that hides the file": lambda text: text.replace('"base64"', '"\\u0062ase64"').replace(
        '"data:', '"\\u0064ata:'
    ),
    "Notepad": lambda text: "\ufeff" + text.replace(": ", ":\r\n\t"),
}
TRICKY = st.lists(st.sampled_from(['"', "\\", "data:", '"base64":"', "A" * 130, "é", "😀", "\n", "NaN", ","])).map(
    "".join
)
DOCUMENTS = st.recursive(
    TRICKY,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["base64", 'x"base64', "a"]), inner),
    max_leaves=8,
)


async def photo_of(api, stored):
    photo = (await api.get(f"/api/submissions/{stored['id']}"))["answers"]["photo"]
    return (await api.send("GET", (photo[0] if isinstance(photo, list) else photo)["url"])).body


@settings(max_examples=150)
@given(DOCUMENTS, st.sampled_from([BASE64_MEMBER, DATA_URL]), st.booleans(), st.integers(1, 200))
def test_any_json_reads_the_same_from_disk_however_it_was_cut(tmp_path_factory, document, opening, escaped, step):
    sent = json.dumps(document, ensure_ascii=escaped).encode()
    whole, cut = FileFinder(opening, Limits()), FileFinder(opening, Limits())
    whole.feed(sent)
    for start in range(0, len(sent), step):
        cut.feed(sent[start : start + step])
    assert cut.spans == whole.spans
    decoded = from_disk(tmp_path_factory.getbasetemp(), sent, opening)
    canonical = msgspec.json.encode(document, order="sorted")
    assert exact_json.digest(decoded) == hashlib.sha256(canonical).hexdigest()
    assert json.loads(exact_json.encode(decoded)) == document


def from_disk(folder, sent, opening):
    scratch = Scratch(folder)
    spool = UploadBuffer(scratch)
    spool.write(sent + b" " * LARGEST_IN_MEMORY)
    return JsonBody(spool.finish("", None), opening, scratch, Limits()).decode()


@pytest.mark.parametrize("escaped", [False, True])
def test_long_text_is_whole_wherever_its_pieces_end(tmp_path, escaped):
    for shift in range(24):
        text = "data:" + "x" * shift + "😀\\é\n" * 10_000
        assert from_disk(tmp_path, json.dumps(text, ensure_ascii=escaped).encode(), DATA_URL).read() == text


@pytest.mark.parametrize("source", ["own", "surveyjs"])
async def test_a_retry_is_known_however_its_json_is_spelled(api, source):
    path, document = SUBMISSIONS, {"key": "k", "answers": {"photo": {"name": "a.bin", "base64": ENCODED}}}
    if source == "surveyjs":
        path, document = (
            f"{path}?from=surveyjs",
            {"photo": [{"name": "a.bin", "content": "data:a/b;base64," + ENCODED}]},
        )
    text, key = json.dumps(document), {"Idempotency-Key": "k"}
    replies = [await api.send("POST", path, data=spell(text).encode(), headers=key) for spell in SPELLINGS.values()]
    assert [reply.status for reply in replies] == [201, 200, 200, 200, 200]
    assert await photo_of(api, replies[0].json) == CONTENT
    assert (
        await api.send("POST", path, data=text.replace(ENCODED[-9:], "A" + ENCODED[-8:]), headers=key)
    ).status == 409
    if source == "surveyjs":
        assert (await api.send("GET", f"/api/submissions/{replies[0].json['id']}/original")).body == text.encode()
    else:
        assert (await api.send("POST", path, data=multipart(submission=text))).status == 200


async def test_an_edit_takes_base64_in_lines_with_escapes(api):
    stored = await api.submit()
    text = json.dumps({"answers": {"photo": {"name": "a", "base64": base64.encodebytes(CONTENT).decode()}}})
    reply = await api.send("PATCH", f"/api/submissions/{stored['id']}", data=text.replace("+", "\\u002B"))
    assert await photo_of(api, reply.json) == CONTENT


async def test_text_that_only_looks_like_a_file_stays_text(api):
    await api.publish(key="odd", questions=[{"key": "base64", "type": "MULTI_LINE", "text": "Paste it"}])
    text = "data:a/b;base64," + ENCODED
    own = await api.submit(form="odd", base64=text)
    surveyjs = await api.post("/api/forms/odd/submissions?from=surveyjs", {"base64": text})
    for stored in (own, surveyjs):
        assert (await api.get(f"/api/submissions/{stored['id']}"))["answers"] == {"base64": text}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENCODED + "!", "answers.photo[0].base64: this is not base64"),
        ("AA==" + ENCODED, "this is not base64"),
        (ENCODED[:-1], "this is not base64"),
        (ENCODED + "\n", "This is not JSON"),
        (ENCODED + "\\ud800", "This is not JSON"),
        (ENCODED + '", "type": NaN, "x": "', "NaN"),
    ],
    ids=range(6),
)
async def test_a_broken_file_is_refused_and_leaves_nothing(server, api, text, message):
    reply = await api.send("POST", SUBMISSIONS, data='{"answers": {"photo": {"name": "a", "base64": "' + text + '"}}}')
    assert (reply.status, message in reply.detail) == (422, True)
    assert not any(server.service.store.scratch.iterdir())
