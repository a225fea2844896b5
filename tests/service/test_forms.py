"""Publishing forms, their versions, and data models."""

from urllib.parse import quote

import pytest

from tests.support.api import VISITS, multipart

STATUS, NOTE, PHOTO = VISITS["questions"]
FIRST = {"key": "first", "type": "PICK_ONE", "text": "First", "options": [{"key": "yes"}, {"key": "no"}]}
SITE = {"key": "site", "type": "LOOKUP", "text": "Site", "model": "sites", "options": [{"key": "region"}]}


async def load(api, content, key="sites", **fields):
    return await api.send(
        "PUT", f"/api/models/{key}", data=multipart(("file", "sites.csv", content.encode()), **fields)
    )


async def test_publishing_again_makes_a_version_only_if_something_changed(api):
    shown = await api.get("/api/forms/1")
    replies = [await api.send("POST", "/api/forms", form) for form in (VISITS, shown, VISITS | {"name": "New"})]
    assert [(reply.status, reply.json["version"]) for reply in replies] == [(200, 1), (200, 1), (200, 2)]
    assert (await api.get("/api/forms/visits", version=1))["name"] == "Visits"
    assert [each["version"] for each in await api.items("/api/forms/visits/versions")] == [1, 2]


async def test_numbers_stay_with_their_keys_and_a_submission_with_its_version(api, receiver):
    await api.add_destination(receiver.url, data="full")
    await api.publish(questions=[FIRST, PHOTO, STATUS])
    await api.submit(first="yes")
    await api.post("/api/forms/visits/submissions", {"answers": {"note": "x"}, "form_version": 1})
    numbers = [
        [(each["QuestionID"], [field["AnswerID"] for field in each["Fields"]]) for each in request.json["Response"]]
        for request in await receiver.wait_for(2)
    ]
    assert numbers == [[(4, [5, 6]), (3, [4]), (1, [1, 2])], [(1, [1, 2]), (2, [3]), (3, [4])]]


async def test_inserting_a_question_re_aims_neither_a_condition_nor_the_label(server, api, receiver):
    await api.publish(label="{Q1}")
    destination = await api.add_destination(receiver.url, when="Q1.A2")
    assert (await api.publish(label="{Q1}", questions=[FIRST, *VISITS["questions"]]))["label"] == "{Q2}"
    assert (await api.get(f"/api/destinations/{destination['id']}"))["when"] == "Q2.A2"
    await api.submit(first="no", status="safe")
    await api.submit(first="yes", status="unsafe")
    await server.until_idle()
    assert [request.json["Respondent"]["ResponseLabel"] for request in receiver.requests] == ["unsafe"]


@pytest.mark.parametrize("uses", [{"when": "note LIKE 'a%'"}, {"only": ["note"]}])
async def test_a_version_that_drops_what_a_destination_uses_is_refused(api, receiver, uses):
    await api.add_destination(receiver.url, **uses)
    reply = await api.send("POST", "/api/forms", VISITS | {"questions": [STATUS]})
    assert "drops note, which destination 1" in reply.detail
    assert (reply.status, (await api.get("/api/forms/visits"))["version"]) == (409, 1)


@pytest.mark.parametrize("key", ["a/b", "50% é?", "%2F", "a b"])
async def test_any_key_can_stand_in_an_address(api, key):
    await api.publish(key=key)
    assert (await api.get(f"/api/forms/{quote(key, safe='')}"))["key"] == key


async def test_a_form_with_submissions_is_removed_only_with_erase_and_its_number_is_not_reused(server, api, receiver):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    visit = await api.submit(photo={"name": "a.txt", "base64": "YQ=="})
    await server.until_idle()
    assert "?erase=true" in (await api.send("DELETE", "/api/forms/visits")).detail
    await api.delete("/api/forms/visits?erase=true")
    assert (await api.send("GET", f"/api/submissions/{visit['id']}")).status == 404
    assert await api.items("/api/deliveries") == await api.items("/api/queues") == []
    assert list(server.settings.storage.data_dir.glob("files/??/*")) == []
    assert ((await api.publish())["id"], (await api.submit())["respondent_id"]) == (2, 2)


async def test_reloading_a_model_keeps_its_number_and_rewrites_no_submission(api):
    first = (await load(api, "Name,Code,Region\nDepot,S1,North\n", id="code")).json
    await api.publish(questions=[SITE, NOTE])
    visit = await api.submit(site="S1")
    second = (await load(api, "code,region\nS1,South\n" + "".join(f"X{n},East\n" for n in range(2500)))).json
    assert (second["id"], first["rows"], second["rows"]) == (first["id"], 1, 2501)
    await api.edit(visit, site="S1", note="x")

    async def region(submission):
        return (await api.get(f"/api/submissions/{submission['id']}/payload"))["Response"][0]["Fields"][0]["Value"]

    assert [await region(each) for each in (visit, await api.submit(site="S1"), await api.submit(site="X2499"))] == [
        "North",
        "South",
        "East",
    ]


async def test_a_broken_model_file_leaves_the_old_rows_in_use(api):
    await load(api, "id,region\nS1,North\n")
    await api.publish(questions=[SITE])
    repeated = await load(api, "id,region\n" + "".join(f"X{n},East\n" for n in range(1500)) + "X7,West\n")
    assert (repeated.status, "Row 1502" in repeated.detail) == (422, True)
    assert (await load(api, "id,name\nS2,Depot\n")).status == 409
    await api.submit(site="S1")
    assert (await api.send("POST", "/api/forms/visits/submissions", {"answers": {"site": "X1"}})).status == 422


async def test_a_form_needs_its_models_and_a_model_in_use_cannot_be_removed(api):
    form = VISITS | {"questions": [SITE]}
    assert "formrelay model add" in (await api.send("POST", "/api/forms", form)).detail
    await load(api, "id,regions\nS1,North\n")
    assert 'Did you mean "regions"' in (await api.send("POST", "/api/forms", form)).detail
    await load(api, "id,region\nS1,North\n")
    await api.publish(form)
    assert (await api.send("DELETE", "/api/models/sites")).status == 409
    await api.publish()
    await api.delete("/api/models/sites")
    assert await api.items("/api/models") == []
