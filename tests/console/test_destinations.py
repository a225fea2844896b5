import json

import pytest
from standardwebhooks import Webhook

from formrelay.app.destinations import previews
from tests.support.stored import photo

NEW = "/forms/1/destinations/new"
EVERYTHING = {
    "when": 'status.unsafe\nOR note == "a  b"',
    "events": ["created", "deleted"],
    "format": "xml",
    "data": "full",
    "version": 1,
    "rbr_link": True,
    "only": ["status", "note"],
    "auth": {"username": "relay", "password": "hidden-password"},
    "headers": {"X-Key": "hidden-header"},
    "timeout": 2.5,
    "retry": [1, 0.5, 600],
    "rate": 0.00001,
}


@pytest.mark.parametrize(
    "settings", [{}, EVERYTHING, {"kind": "trigger", "auth": {"bearer": "hidden-bearer"}, "retry": []}]
)
async def test_saving_a_destination_untouched_changes_nothing_and_shows_no_secret(
    server, console, api, receiver, settings
):
    secret = (await api.add_destination(receiver.url, **settings))["secret"]
    before = await api.get("/api/destinations/1")
    await api.post("/api/destinations/1/test")
    assert "Saved." in (await console.submit(await console.get("/destinations/1/edit"), "destination")).text
    assert await api.get("/api/destinations/1") == before
    await api.submit(status="unsafe")
    first, second = await receiver.wait_for(2)
    assert all(first.headers.get(name) == second.headers.get(name) for name in ("Authorization", "X-Key"))
    await server.until_idle()
    for path in ("/destinations/1", "/destinations/1/edit", f"/deliveries/{second.id}", "/queues/1"):
        shown = await console.get(path)
        assert shown.status == 200
        for hidden in ("hidden-", secret, second.headers.get("Authorization", secret)):
            assert hidden not in shown.body


async def test_a_new_destination_has_the_defaults_of_the_api_and_a_secret_that_verifies(console, api, receiver):
    shown = await console.submit(await console.get(NEW), "destination", url=receiver.url)
    await api.submit(note="hello")
    [request] = await receiver.wait_for(1)
    Webhook(shown.html.xpath("//@data-copy")[0]).verify(request.body, dict(request.headers))
    await api.add_destination(receiver.url)
    by_console, by_api = await api.items("/api/destinations")
    assert by_console | {"id": 2, "name": "127.0.0.1-2", "in_step": 0, "waiting": 0, "out_of_step": 1} == by_api


async def test_a_refused_destination_keeps_what_was_typed(console, api, receiver):
    typed = {"url": receiver.url, "when": "status.unsaef", "format": "xml", "only": ["2"], "auth": "bearer"}
    typed |= {"bearer": "b", "header_name": ["X-A"], "header_value": ["1"], "retry": "5, 10", "events": ["modified"]}
    refused = await console.submit(await console.get(NEW), "destination", **typed)
    assert refused.status == 422 and "Did you mean" in refused.text
    await console.submit(refused, "destination", when="status.unsafe")
    [saved] = await api.items("/api/destinations")
    wanted = {"format": "xml", "only": ["note"], "retry": [5, 10], "events": ["modified"], "headers": {"X-A": None}}
    assert saved | wanted | {"auth": {"bearer": None}} == saved


async def test_the_preview_works_without_script_and_is_what_would_be_sent(console, api, receiver):
    await api.submit(status="unsafe", note="wanted")
    await api.submit(status="safe", note="newer")
    typed = {"url": receiver.url, "when": "status.unsafe", "data": "simple", "only": ["2"]}
    shown = await console.submit(await console.get(NEW), "destination", preview="yes", **typed)
    assert "1 of the last 2 submissions matches" in shown.text
    assert await api.items("/api/destinations") == []
    await console.submit(shown, "destination")
    await api.post("/api/destinations/1/backfill")
    [request] = await receiver.wait_for(1)
    assert json.loads(shown.html.xpath("//pre")[-1].text) == request.json


async def test_an_ftp_preview_names_the_file_and_hides_a_password_in_the_url(console):
    shown = await console.submit(await console.get(NEW), "destination", preview="yes", url="ftp://u:pw@example.org/in")
    assert shown.html.xpath("//pre")[0].text_content() == "UPLOAD ftp://example.org/in/1-0-r1.json"


async def test_a_test_shows_the_reply(console, api, receiver):
    submission = await api.submit("stored")
    await api.add_destination(receiver.url)
    assert "The test was delivered. Answered 200 OK" in (await console.post("/destinations/1/test")).text
    receiver.reply = 401
    failed = await console.post("/destinations/1/test", {"submission": submission["id"]})
    assert "The test failed. Answered 401 Unauthorized" in failed.text
    assert [key for _, key, _ in receiver.summaries()] == [None, "stored"]


async def test_a_backfill_gives_its_count_before_it_sends(server, console, api, receiver):
    for key in "abc":
        await api.submit(key, status="safe" if key == "b" else "unsafe")
    await api.add_destination(receiver.url, when="status.unsafe")
    assert "nothing to send" in (await console.post("/destinations/1/backfill", {"since": "2999-01-01"})).text
    asked = await console.post("/destinations/1/backfill")
    assert "Send 2 deliveries?" in asked.text and await api.items("/api/deliveries") == []
    await console.confirm(asked)
    await server.until_idle()
    assert receiver.summaries() == [("created", "a", 1), ("created", "c", 1)]
    assert "nothing to send" in (await console.post("/destinations/1/backfill")).text
    assert "Send 2 deliveries?" in (await console.post("/destinations/1/backfill", {"all": "yes"})).text


async def test_rotating_revoking_and_removing_each_ask_first(server, console, api, receiver):
    await api.add_destination(receiver.url, rbr_link=True)
    rotated = await console.confirm(await console.post("/destinations/1/rotate-secret"))
    await api.submit()
    [request] = await receiver.wait_for(1)
    Webhook(rotated.html.xpath("//@data-copy")[0]).verify(request.body, dict(request.headers))
    for action, address in (("revoke-links", request.json["Respondent"]["rbrLink"]), ("remove", "/api/destinations/1")):
        asked = await console.post(f"/destinations/1/{action}")
        assert (await api.send("GET", address)).status == 200
        await console.confirm(asked)
        assert (await api.send("GET", address)).status == 404
    assert "has been removed" in (await console.get(f"/deliveries/{request.id}")).text


async def test_a_page_from_before_another_change_is_refused_with_the_difference_and_loses_neither(
    console, api, receiver
):
    await api.add_destination(receiver.url, only=["note"])
    opened = await console.get("/destinations/1/edit")
    await api.patch(
        "/api/destinations/1", {"when": "status.unsafe", "only": ["status"], "rbr_link": True, "timeout": 7}
    )
    refused = await console.submit(opened, "destination", rate="5", timeout="9")
    assert refused.status == 409
    assert "Condition—status.unsafe" in refused.text and "Send only these questionsnotestatus" in refused.text
    assert (await api.get("/api/destinations/1"))["rate"] is None
    assert "Saved." in (await console.submit(refused, "destination")).text
    saved = await api.get("/api/destinations/1")
    assert saved | {"when": "status.unsafe", "only": ["status"], "rbr_link": True, "rate": 5, "timeout": 9} == saved


async def test_a_preview_masks_secrets_and_has_no_link_that_opens(server, console, api, receiver):
    await api.submit(status="safe", note="private", photo=photo(b"jpeg"))
    await api.add_destination(
        receiver.url, rbr_link=True, only=["photo"], auth={"bearer": "hidden"}, headers={"X-Key": "hidden"}
    )
    shown = (await console.get("/destinations/1/edit")).html.get_element_by_id("request").text_content()
    assert "Authorization: ••" in shown and "X-Key: ••" in shown and "rbrLink" in shown
    for text in (shown, str(await api.get("/api/destinations/1/preview"))):
        assert "/links/" not in text and "hidden" not in text


async def test_a_page_does_not_build_a_vast_payload_but_the_api_does(console, api, receiver, monkeypatch):
    monkeypatch.setattr(previews, "_LARGEST_FOR_A_PAGE", 2000)
    await api.add_destination(receiver.url)
    await api.submit(note="x" * 3000)
    for path in ("/destinations/1/edit", f"/deliveries/{(await api.only_delivery())['id']}"):
        assert "too large to show here" in (await console.get(path)).text
    assert "x" * 3000 in (await api.get("/api/destinations/1/preview"))["body"]


async def test_the_form_reads_what_people_paste_and_the_page_shows_it(server, console, api, receiver):
    typed = {"url": receiver.url, "auth": "bearer", "bearer": "Bearer abc", "retry": "60, 1,800", "rate": "2"}
    await console.submit(await console.get(NEW), "destination", **typed, header_name="X-Team", header_value="7")
    await api.submit()
    assert (await receiver.wait_for(1))[0].headers["Authorization"] == "Bearer abc"
    text = (await console.get("/destinations/1")).text
    assert "attempts60, 1800 seconds" in text and "Rate2" in text and "Extra headersX-Team" in text
    assert "exactly 200" in (await console.get(NEW)).text


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"retry": "1,800"}, "Waits between attempts: in"),
        ({"retry": "0,5; 10"}, "Waits between attempts: in"),
        ({"timeout": "999"}, "Timeout: expected"),
        ({"format": "xml", "data": "simple"}, "Data format: "),
        ({"auth": "password", "username": "a:b"}, "Username: "),
        ({"url": "example.org"}, "URL: it must start"),
    ],
)
async def test_a_refusal_names_the_control_by_its_label(console, receiver, typed, words):
    refused = await console.submit(await console.get(NEW), "destination", **{"url": receiver.url} | typed)
    assert refused.status == 422 and words in refused.text


async def test_a_destination_shows_what_is_out_of_step_and_one_button_fixes_it(server, console, api, receiver):
    await api.submit()
    await api.add_destination(receiver.url)
    await api.submit()
    await server.until_idle()
    shown = await console.get("/destinations/1")
    assert "1 in step 1 out of step" in shown.text
    asked = await console.post(shown.html.xpath("//*[@id='copies']//form/@action")[0])
    assert "1 created." in asked.text
    await console.confirm(asked)
    await server.until_idle()
    text = (await console.get("/destinations/1")).text
    assert "2 in step" in text and "out of step" not in text


async def test_a_refused_page_moves_a_pasted_password_from_the_url_to_its_box(console):
    for pasted, kept in ("p%40ss", "p@ss"), *((each, each) for each in ("a/b#c", "2024#a", "a@b/c")):
        shown = await console.post(NEW, {"url": f"postgresql://ann:{pasted}@127.0.0.1:1/db?x=1"})
        boxes = shown.html.get_element_by_id("destination").inputs
        assert (shown.status, boxes["url"].value) == (422, "postgresql://127.0.0.1:1/db?x=1")
        assert (boxes["username"].value, boxes["password"].value, boxes["password"].type) == ("ann", kept, "password")
    assert "is added" in (await console.submit(shown, "destination", url="postgresql://127.0.0.1:1/db")).text
