"""Senders with templates, through the running service. tests/payloads/test_templates.py has the language."""

import asyncio
import json
import sys
import threading
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect
from standardwebhooks import Webhook

from formrelay.app.destinations.templates import try_templates, with_template_keys
from formrelay.base.clock import MINUTE
from formrelay.base.errors import BadContent
from formrelay.destinations.documents import read_destination
from formrelay.destinations.settings import Secrets
from formrelay.destinations.templating import in_turn
from formrelay.destinations.types.sender.starting_points import STARTING_POINTS
from formrelay.payloads.templates import workers
from tests.support.api import VISITS
from tests.support.example import decoded, make_form
from tests.support.file_servers import file_server
from tests.support.mail import mail

__all__ = ["mail"]

BODY = '{"note": "{{ answers.note }}", "status": {{ answers.status }}}'


def seen(receiver):
    return [(each.method, each.path, each.body and each.json) for each in receiver.requests]


def renamed(old, new, *more):
    return VISITS | {"questions": [*(q | {"key": new} if q["key"] == old else q for q in VISITS["questions"]), *more]}


async def test_each_event_gets_its_own_request(server, api, receiver):
    receiver.reply = lambda request: 404 if request.method == "DELETE" else 200
    added = await api.add_destination(
        receiver.url + "/people/{{ submission.key }}?form={SurveyID}",
        method="PUT",
        body=BODY,
        on_modified={"method": "PATCH", "url": receiver.url + "/edits/{{ submission.revision }}"},
        on_deleted={"method": "DELETE"},
    )
    assert added["on_deleted"] == {"method": "DELETE"}
    submission = await api.submit("k 1", note='say "hi"')
    await api.edit(submission, status="safe")
    await server.until_idle()
    await api.delete(f"/api/submissions/{submission['id']}")
    await server.until_idle()
    assert seen(receiver) == [
        ("PUT", "/people/k 1", {"note": 'say "hi"', "status": None}),
        ("PATCH", "/edits/2", {"note": 'say "hi"', "status": "safe"}),
        ("DELETE", "/people/k 1", b""),
    ]
    assert receiver.requests[0].raw_query == "form=1" and "Content-Type" not in receiver.requests[2].headers
    assert {each["state"] for each in await api.items("/api/deliveries")} == {"delivered"}
    for each in receiver.requests:
        signed_at = datetime.fromtimestamp(int(each.headers["webhook-timestamp"]), UTC)
        assert each.headers["webhook-signature"] == Webhook(added["secret"]).sign(
            each.id, signed_at, each.body.decode()
        )
    shown = await api.get("/api/destinations/1")
    same = {name: shown[name] for name in ("url", "method", "body", "on_modified", "on_deleted")}
    assert await api.patch("/api/destinations/1", same) == shown


async def test_a_templated_post_is_a_notification(server, api, console, receiver):
    await api.add_destination(receiver.url, body="note={{ answers.note }}", format="form")
    gone = await api.submit(note="a&b")
    await api.submit()
    await server.until_idle()
    await api.delete(f"/api/submissions/{gone['id']}")
    changed = await api.patch("/api/destinations/1", {"body": "{{ answers.note }}", "format": "text"})
    assert (await api.post("/api/destinations/1/backfill", {}))["queued"] == changed["out_of_step"] == 0
    await server.until_idle()
    facts = (await console.get("/destinations/1")).html
    assert facts.xpath("//dt[.='Send when a submission is']/../dd/text()") == ["created, modified"]
    assert [each.body for each in receiver.requests] == [b"note=a%26b", b"note="]
    assert receiver.requests[0].headers["Content-Type"] == "application/x-www-form-urlencoded"


async def test_a_changed_template_of_a_put_is_sent_again_by_a_backfill(server, api, receiver):
    await api.add_destination(receiver.url + "/{{ submission.number }}", method="PUT", body="[1]")
    await api.submit()
    await server.until_idle()
    assert (await api.patch("/api/destinations/1", {"body": "[2]"}))["out_of_step"] == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"url": "https://{{ answers.note }}.example.org/"}, "scheme, host and port may not"),
        ({"url": "https://example.org{{ answers.note }}"}, "scheme, host and port may not"),
        ({"url": "https://example.org/{{ form.id"}, "url: line 1: unexpected end"),
        ({"url": "https://example.org/{{ answers.note }}"}, "deletion cannot use answers"),
        ({"url": "https://example.org/{{ form.id }}", "kind": "trigger"}, "no placeholder"),
        ({"body": '{\n"a": {{ answers.nte }}}'}, 'body: line 2: there is no question "nte"'),
        ({"body": BODY, "on_deleted": {"method": "PUT"}}, "on_deleted.body: line 1: the request for a deletion"),
        ({"body": BODY, "events": ["deleted"]}, "only if"),
        ({"on_deleted": {"url": "https://example.com/x"}}, "on_deleted.url: it must have the scheme, host and port"),
        ({"on_deleted": {"verb": "DELETE"}}, 'on_deleted: "verb" does not belong'),
        ({"on_deleted": {}}, "on_deleted: give"),
        ({"on_deleted_method": "DELETE"}, "does not belong"),
        ({"on_modified": {"method": "POKE"}}, "on_modified.method: "),
        ({"format": "text"}, 'needs a "body"'),
    ],
)
async def test_saving_names_what_is_wrong(fields, words):
    with pytest.raises(BadContent) as refusal:
        settings, _ = read_destination(decoded({"url": "https://example.org/"} | fields), None, Secrets(""))
        form = make_form(VISITS)
        await try_templates(with_template_keys(settings, [form], None), form, 1, None)
    assert words in str(refusal.value)


async def test_a_template_that_is_over_its_budget_fails_its_delivery_alone(server, api, receiver):
    body = """{% if answers.note == "loop" %}{% for a in range(99999) %}{% for b in range(99999) %}
      {% endfor %}{% endfor %}{% elif answers.note == "huge" %}{{ "x" | center(10 ** 10) }}{% endif %}
      {{ answers.note }}"""
    await api.add_destination(receiver.url + "/{{ answers.note }}", body=body)
    for note in ("loop", "huge", "..", "fine"):
        await api.submit(note=note)
    await server.until_idle()
    assert seen(receiver) == [("POST", "/fine", "fine")]
    failed = [
        await api.get(f"/api/deliveries/{each['id']}") for each in await api.items("/api/deliveries", state="failed")
    ]
    errors = " ".join(each["attempts"][0]["error"] for each in failed)
    assert len(failed) == 3 and all(words in errors for words in ("200,000 steps", "256 MiB", "another address"))


async def test_slow_templates_leave_threads_for_other_destinations_and_owners():
    release = threading.Event()

    def slow(owner_id, destination_ids):
        return [asyncio.create_task(in_turn(owner_id, each, release.wait)) for each in destination_ids]

    waiting = slow(1, [1] * 8) + slow(2, range(10, 18))
    await asyncio.sleep(0)  # so that they are first in line
    try:
        async with asyncio.timeout(30):
            assert [await in_turn(1, 2, lambda: "same"), await in_turn(3, 3, lambda: "other")] == ["same", "other"]
    finally:
        release.set()
        await asyncio.gather(*waiting)


async def test_every_type_retries_while_no_template_can_be_filled(server, api, receiver, mail, tmp_path, monkeypatch):
    with file_server("ftp", tmp_path, None) as files:
        await api.add_destination(receiver.url, body=BODY)
        await api.add_destination("mailto:desk@example.org", subject="{{ answers.note }}")
        await api.add_destination(**files.fields(), mirror=True, folder="{{ answers.note }}")
        workers._stop_idle()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(tmp_path / "missing"))
            await api.submit(note="a")
            await server.until_idle()
            assert [each["state"] for each in await api.items("/api/deliveries")] == ["pending"] * 3
            assert (await api.send("GET", "/api/destinations/1/preview")).status == 503
        await server.advance(5 * MINUTE)
        assert [each["state"] for each in await api.items("/api/deliveries")] == ["delivered"] * 3


async def test_a_question_that_only_leaves_out_is_unanswered(server, api, receiver):
    await api.add_destination(receiver.url + "/?s={{ texts.status }}", body=BODY, only=["note"])
    await api.submit(note="n", status="safe")
    await server.until_idle()
    assert [(each.raw_query, each.json) for each in receiver.requests] == [("s=", {"note": "n", "status": None})]


async def test_a_template_follows_a_rename_for_old_and_new_records(server, api, receiver):
    old = await api.submit(note="old")
    await api.add_destination(receiver.url + "/before", body="{{ answers.note }}")
    await api.post("/api/forms?renamed=note=remark", renamed("note", "remark"))
    await api.post("/api/forms", renamed("note", "remark", {"key": "note", "type": "SINGLE_LINE", "text": "Other"}))
    await api.patch("/api/destinations/1", {"timeout": 9, "body": "{{ answers.note }}"})
    await api.add_destination(receiver.url + "/after", body="[{{ answers.remark }}, {{ answers.note }}]")
    new = await api.submit(remark="new", note="other")
    await server.until_idle()
    receiver.requests.clear()
    for number in (1, 2):
        for submission in (old, new):
            await api.post(f"/api/destinations/{number}/test", {"submission": submission["id"]})
    assert [each.json for each in receiver.requests] == ["old", "new", ["old", None], ["new", "other"]]


async def test_a_version_that_drops_a_question_of_a_template_is_reported(api, receiver):
    await api.add_destination(receiver.url, body=BODY)
    without = VISITS | {"questions": VISITS["questions"][:1]}
    refused = await api.send("POST", "/api/forms", without)
    assert refused.status == 409 and "drops note, which destination 1" in refused.detail
    await api.post("/api/forms?confirm=true", without)
    await api.patch("/api/destinations/1", {"body": BODY + " "})
    assert json.loads((await api.get("/api/destinations/1/preview"))["body"]) == {"note": "", "status": "safe"}


async def test_every_starting_point_can_be_saved_and_sends(server, api, receiver):
    for point in STARTING_POINTS:
        path = point.fields["url"].split("/", 3)[3]
        await api.add_destination(**point.fields | {"url": f"{receiver.url}/{point.name}/{path}"})
    submission = await api.submit(note="n")
    await server.until_idle()
    [slack] = (each for each in receiver.requests if each.path.startswith("/slack/"))
    assert (await server.api().send("GET", slack.json["text"].partition("<")[2].partition("|")[0])).status == 200
    await api.delete(f"/api/submissions/{submission['id']}")
    await server.until_idle()
    sent = {
        point.name: [each for each in receiver.requests if each.path.startswith(f"/{point.name}/")]
        for point in STARTING_POINTS
    }
    assert {name: [each.method for each in requests] for name, requests in sent.items()} == {
        "slack": ["POST"],
        "teams": ["POST"],
        "dhis2": ["POST", "POST"],
        "salesforce": ["PATCH", "DELETE"],
        "postgrest": ["PUT", "DELETE"],
    }
    assert sent["slack"][0].json["text"].startswith("*Visits*: submission 1\n<http")
    assert [each.json["events"][0]["event"] for each in sent["dhis2"]] == ["F0000000001"] * 2
    assert sent["dhis2"][1].query["importStrategy"] == "DELETE"
    assert sent["postgrest"][0].query["id"] == "eq." + sent["postgrest"][0].json["id"]


async def test_the_command_line_reads_a_body_as_windows_saves_it(api, cli, receiver, tmp_path):
    (tmp_path / "body.json").write_bytes(b'\xef\xbb\xbf{\r\n"a": {{ answers.note }}}\r\n')
    flags = ["--body-file", str(tmp_path / "body.json"), "--on-deleted-method", "DELETE"]
    await cli.text("destination", "add", "visits", receiver.url, *flags)
    await cli.text("destination", "edit", "1", "--on-deleted-url", "/gone")
    saved = await api.get("/api/destinations/1")
    assert saved["body"] == '{\n"a": {{ answers.note }}}\n'
    assert saved["on_deleted"] == {"method": "DELETE", "url": "/gone"}
    assert "/gone" in await cli.text("destination", "show", "1")
    await cli.text("destination", "edit", "1", "--reset", "on-deleted,body")
    saved = await api.get("/api/destinations/1")
    assert (saved["body"], saved["on_deleted"]) == (None, None)


async def test_the_console_edits_a_template_beside_its_preview(api, page, receiver):
    await api.submit(note='a "b"')
    await api.add_destination(receiver.url)
    await page.goto("/destinations/1/edit")
    editor, preview = page.get_by_label("Body template"), page.locator("#request")
    await editor.fill('{"said": }')
    await expect(preview).to_contain_text("Body template: line 1: this is not well-formed JSON")
    await expect(page.get_by_label("Data format")).to_be_hidden()
    await editor.press("ArrowLeft")
    await page.get_by_label("Value to insert").first.select_option("{{ answers.note }}")
    await page.get_by_role("button", name="Insert").first.click()
    await expect(preview).to_contain_text('"said": "a \\"b\\""')
    await expect(preview).not_to_contain_text("When a submission is deleted")
    await page.get_by_text("Edits and deletions").click()
    await page.get_by_label("Method for deletions").select_option("DELETE")
    await expect(preview).to_contain_text(f"DELETE {receiver.url}")
    await page.get_by_role("button", name="Save").click()
    await expect(page).to_have_url("/destinations/1")
    saved = await api.get("/api/destinations/1")
    assert (saved["body"], saved["on_deleted"]) == ('{"said": {{ answers.note }}}', {"method": "DELETE"})
