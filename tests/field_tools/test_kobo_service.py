"""Records as a Kobo REST service posts them."""

import base64
import json

import pytest

from tests.support.kobo import UID, asset, record

ROUTE = f"/api/forms/{UID}/submissions?from=kobo"


@pytest.fixture
async def post(server, api, receiver):
    """Gives the reply's status and result."""
    await api.post("/api/forms", asset())
    await api.add_destination(receiver.url, UID, data="simple")
    own = (await api.new_token("submit")).token

    async def send(document, token=own):
        basic = {"Authorization": "Basic " + base64.b64encode(f"kobo:{token}".encode()).decode()}
        reply = await server.api().send("POST", ROUTE, document, headers=basic)
        return reply.status, reply.headers.get("formrelay-result")

    return send


async def test_a_record_arrives_with_its_time_its_author_and_its_original(api, post, delivered):
    files = [
        {"filename": "u/attachments/a.jpg", "download_url": f"https://kobo.example.org/{n}", "is_deleted": n == 1}
        for n in (1, 2)
    ]
    sent = record(7, photo="a.jpg", _attachments=files)
    assert await post(sent) == (201, "new")
    [document] = await delivered()
    who = document["Respondent"]
    assert (who["SubmissionKey"], who["SubmittedBy"]) == ("7", "enumerator")
    assert who["SubmitDateTime"] == "2026-03-02T08:15:00Z"
    assert document["Answers"]["needs"] == ["water", "food"]
    assert [file["url"] for file in document["Answers"]["photo"]] == ["https://kobo.example.org/2"]
    assert (await api.send("GET", f"/api/submissions/{who['SubmissionID']}/original")).body == json.dumps(sent).encode()


async def test_an_unseen_instance_id_is_an_edit_and_one_seen_in_either_role_is_not(post, delivered):
    results = [await post(record(7, f"edit {edit}", edit)) for edit in (1, 0, 1, 2, 1)]
    assert [result for _, result in results] == ["new", "known", "known", "changed", "known"]
    assert [(each["Event"], each["Answers"]["name"]) for each in await delivered()] == [
        ("created", "edit 1"),
        ("modified", "edit 2"),
    ]


async def test_a_validation_status_alone_is_an_edit_that_conditions_can_use(server, api, post, receiver):
    await api.add_destination(f"{receiver.url}/approved", UID, when='_validation_status = "approved"')
    for status in (None, "approved", "approved", None):
        await post(record(7, status=status))
    await server.until_idle()
    assert receiver.summaries("/approved") == [("created", "7", 2), ("deleted", "7", 3)]


async def test_records_that_share_an_instance_id_or_have_none_are_told_by_their_id(post):
    assert await post(record(1)) == await post(record(1) | {"_id": 2}) == (201, "new")
    results = [await post({"_id": 3, "visit/name": name}) for name in ("A", "A", "B")]
    assert [result for _, result in results] == ["new", "known", "changed"]


async def test_another_submit_token_cannot_edit(api, post):
    other = (await api.new_token("submit")).token
    await post(record(7))
    assert await post(record(7), other) == (200, "known")
    assert await post(record(7, "B", 1), other) == await post(record(7, status="approved"), other) == (403, None)


async def test_a_record_never_overwrites_a_submission_from_elsewhere(api, post):
    await api.submit("7", UID, name="Typed in")
    assert await post(record(7), api.token) == (409, None)


async def test_an_edit_of_a_deleted_record_stores_nothing(api, post):
    await post(record(7))
    [stored] = await api.items(f"/api/forms/{UID}/submissions")
    await api.delete(f"/api/submissions/{stored['id']}")
    assert await post(record(7, "B", 1)) == (200, "known")
    assert await api.items(f"/api/forms/{UID}/submissions") == []
