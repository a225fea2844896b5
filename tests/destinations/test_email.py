"""Email destinations, through a real SMTP server: what an email holds, and what follows a failure."""

import asyncio
import io
import json
import random
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import AuthResult
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from formrelay.base.clock import HOUR, MINUTE
from formrelay.base.errors import BadContent
from formrelay.destinations.interface import Message
from formrelay.destinations.settings import Secrets
from formrelay.destinations.types.email import TYPE
from formrelay.destinations.types.email.assembly import assemble
from formrelay.destinations.types.email.settings import EmailSettings
from formrelay.payloads.links import ExampleLinks
from tests.support.mail import MailServer, mail
from tests.support.stored import photo

__all__ = ["mail"]

DESK = "mailto:desk@example.org"
BOTH = "mailto:desk@example.org,lead@example.org"


def text_of(message, kind="plain"):
    return message.get_body([kind]).get_content().replace("\r\n", "\n")


async def submit_large(api, **answers):
    body = io.BytesIO(json.dumps({"answers": answers}, ensure_ascii=False).encode())
    await api.post("/api/forms/visits/submissions", data=body, headers={"Content-Type": "application/json"})


def attached(message):
    return {part.get_filename(): part.get_content() for part in message.iter_attachments()}


@pytest.mark.parametrize(
    "typed",
    [
        "MAILTO:desk@Example.org, lead@example.org,",
        "mailto:desk%40example.org;%20lead@example.org; DESK@example.org",
        'mailto:"Desk, The" <desk@example.org>; Team lead <lead@example.org>',
    ],
)
def test_addresses_are_read_as_people_paste_them(typed):
    assert TYPE.read_url(typed).url == BOTH


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mailto:", "no address"),
        ("mailto:desk", '"desk" is not an email address'),
        ("mailto:desk@example.org%0d%0aBcc:x@example.org", "is not an email address"),
        ("mailto:desk@example.org?bcc=x@example.org", "only addresses"),
        ("mailto:{{ answers.note }}", "cannot come from an answer"),
        ("mailto:" + ",".join(f"a{number}@example.org" for number in range(21)), "the most is 20"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(url, cause):
    with pytest.raises(BadContent, match=cause):
        TYPE.read_url(url)


async def test_it_cannot_be_saved_without_a_mail_server_and_waits_if_that_is_taken_away(server, api, mail):
    await api.add_destination(DESK)
    await server.restart(smtp_url=None)
    refused = await api.send("POST", "/api/forms/visits/destinations", {"url": DESK})
    assert refused.status == 422 and "--smtp-url" in refused.detail
    await api.submit()
    await server.restart(smtp_url=mail.url)
    await server.advance(MINUTE)
    assert len(mail.messages) == 1


async def test_by_default_a_new_submission_is_emailed_as_its_report(server, api, mail):
    added = await api.add_destination(BOTH)
    assert (added["name"], added["events"], added["attach_files"]) == ("example.org", ["created"], False)
    first = await api.submit(status="unsafe", note="<b>Pump</b> «4»", photo=[photo(b"picture")])
    await api.edit(first, note="later")
    await api.publish(label="At {note}")
    await api.submit(note="the gate")
    await server.until_idle()
    assert [message["Subject"] for message in mail.messages] == ["Visits: submission 1", "Visits: At the gate"]
    message, envelope = mail.messages[0], mail.envelopes[0]
    assert (envelope.mail_from, envelope.rcpt_tos) == ("relay@example.org", ["desk@example.org", "lead@example.org"])
    assert "Note\n    <b>Pump</b> «4»\n" in text_of(message)
    assert "&lt;b&gt;Pump&lt;/b&gt; «4»" in text_of(message, "html")
    assert (await api.using(None).send("GET", text_of(message).split()[-1])).body == b"picture"
    assert attached(message) == {} and envelope.content.isascii()


async def test_templates_give_the_subject_and_text_and_a_deletion_shows_no_answer(server, api, mail):
    refused = await api.send("POST", "/api/forms/visits/destinations", {"url": DESK, "subject": "{{ answers.nose }}"})
    assert refused.status == 422 and refused.detail.startswith("subject: line 1") and '"note"' in refused.detail
    templates = {"subject": "{{ event }}: {{ submission.number }}", "body": "Note:\n{{ answers.note }}"}
    await api.add_destination(DESK, **templates, events=["created", "deleted"], when="status.unsafe")
    await api.edit(await api.submit(status="unsafe", note="a & b"), status="safe", note="private")
    await server.until_idle()
    created, deleted = mail.messages
    assert (created["Subject"], created.get_content().splitlines()) == ("created: 1", ["Note:", "a & b"])
    assert (deleted["Subject"], text_of(deleted)) == (
        "deleted: 1",
        "Submission 1 of Visits was deleted, or no longer meets the condition.\n",
    )


async def test_what_would_exceed_ten_megabytes_is_linked_and_only_holds_for_attachments(server, api, mail):
    await api.add_destination(DESK, attach_files=True, attach_report=True)
    await api.add_destination("mailto:lead@example.org", attach_files=True, only=["note"])
    contents = {
        name: random.Random(name).randbytes(size) for name, size in (("a", 4_000_000), ("b", 4_000_000), ("c", 9))
    }
    await submit_large(api, photo=[photo(content) | {"name": name, "type": None} for name, content in contents.items()])
    await server.until_idle()
    full, cut = sorted(mail.messages, key=lambda message: message["To"])
    files = attached(full)
    assert files.pop("report-1.pdf").startswith(b"%PDF") and files == {"a": contents["a"], "c": contents["c"]}
    *_, name, link = text_of(full).split()
    assert (name, (await api.using(None).send("GET", link)).body == contents["b"]) == ("b", True)
    assert f'<a href="{link}">b</a></li>' in text_of(full, "html")
    assert max(len(each.content) for each in mail.envelopes) <= 10_000_000 and attached(cut) == {}


async def test_a_report_that_is_too_large_is_linked(server, api, mail):
    await api.add_destination(DESK)
    await submit_large(api, note="ß" * 1_000_000)
    await server.until_idle()
    [message] = mail.messages
    assert "too large" in text_of(message)
    assert "ßßß" in (await api.using(None).send("GET", text_of(message).split()[-1])).body.decode()


async def test_a_passing_refusal_is_retried_without_end_under_one_message_id(server, api, mail):
    mail.refusing = True
    await api.add_destination(DESK)
    await api.submit()
    for minutes in (1, 5, 25, *[30] * 55):
        await server.advance(minutes * MINUTE)
    assert [alert["kind"] for alert in await api.items("/api/alerts")] == ["stalled"]
    mail.refusing = False
    await server.advance(30 * MINUTE)
    tries = [each for each in mail.refused_messages + mail.messages if each["To"] == "desk@example.org"]
    delivery = await api.only_delivery()
    assert (delivery["state"], len(tries)) == ("delivered", 60)
    assert {each["Message-ID"] for each in tries} == {f"<{delivery['id']}@localhost>"}


async def test_an_email_whose_content_is_refused_fails_alone(server, api, mail):
    await api.add_destination(DESK)
    for mail.refusing in ("554 Looks like spam", False):
        await api.submit()
        await server.until_idle()
    assert [each["state"] for each in await api.items("/api/deliveries")] == ["failed", "delivered"]


@pytest.mark.parametrize(
    ("replies", "state", "reached"),
    [
        ({"lead": "550 No such user"}, "delivered", [["desk@example.org"]]),
        ({"lead": "450 Try later"}, "pending", []),
        ({"lead": "550 No relaying", "desk": "550 No relaying"}, "pending", []),
    ],
)
async def test_a_refused_address_is_shown_and_nobody_gets_an_email_twice(server, api, mail, replies, state, reached):
    mail.refused_addresses = {f"{name}@example.org": reply for name, reply in replies.items()}
    await api.add_destination(BOTH)
    await api.submit()
    await server.advance(MINUTE)
    delivery = await api.only_delivery()
    assert (delivery["state"], [each.rcpt_tos for each in mail.envelopes]) == (state, reached)
    assert f"lead@example.org: {replies['lead']}" in delivery["attempts"][0]["response"]
    tested = await api.post("/api/destinations/1/test")
    assert not tested["delivered"] and f"refused {len(replies)} of 2 addresses" in tested["error"]


async def test_a_refused_login_is_retried_and_names_the_setting(server, api):
    async with MailServer(
        authenticator=lambda *_: AuthResult(success=False, handled=False), auth_require_tls=False
    ) as mail:
        await server.restart(smtp_url=f"smtp://relay:wrong@127.0.0.1:{mail.port}")
        await api.add_destination(DESK)
        await api.submit()
        await server.advance(HOUR)
    delivery = await api.only_delivery()
    assert delivery["state"] == "pending" and "password of --smtp-url" in delivery["attempts"][-1]["error"]


_TRAPS = [
    *(
        "\r\n",
        "\n",
        "\r",
        "\x0b",
        "\x85",
        "\u2028",
        "\r\n\r\n",
        "\r\n.\r\n",
        " ",
        '"',
        "\\",
        ";",
        "é",
        "漢" * 30,
        "x" * 90,
    ),
    *("Bcc: x@example.org", "=?utf-8?q?=0ABcc=3A_x=40example.org?=", "=?", "?=", "message/rfc822", "multipart/mixed"),
]
_answers = st.lists(st.sampled_from(_TRAPS) | st.text(st.characters(codec="utf-8"), max_size=4), max_size=8).map(
    "".join
)


async def test_no_answer_changes_an_emails_headers(server, api, mail):
    relay, loop = server.service.relay, asyncio.get_running_loop()
    await api.publish(label="{note}")
    stored = await api.submit(note="plain", photo=[photo(b"picture")])
    revision = await relay.submissions.get(await relay.tokens.authenticate(api.token), stored["id"])

    def email(answer, subject):
        file = revision.answers["photo"][0] | {"name": answer, "type": answer}
        changed = replace(revision, by=answer, answers={"note": f"[{answer}]", "photo": [file]})
        own = EmailSettings(url=BOTH, subject=subject, attach_files=True)
        message = Message("msg_1", "created", changed, own, Secrets(""), ExampleLinks())
        making = assemble(message, server.service.resources.mail, server.service.resources)
        content = asyncio.run_coroutine_threadsafe(making, loop).result()
        assert content.isascii() and max(map(len, content.split(b"\r\n"))) <= 998
        return message_from_bytes(content, policy=policy.default)

    def outline(message):
        parts = [(part.get_content_type(), part.keys(), part.defects) for part in message.walk()]
        return parts, [message[name] for name in ("From", "To", "Date", "Message-ID")]

    @settings(max_examples=100)
    @given(_answers, st.sampled_from([None, "Visits: {{ answers.note }}"]))
    @example("=?utf-8?q?=0ABcc=3A_x=40example.org?=", None)
    def holds(answer, subject):
        message = email(answer, subject)
        assert outline(message) == plain
        visible = "".join(each for each in f"Visits: [{answer}]" if each.isprintable() and each != " ")
        shown = "".join(each for each in message["Subject"] if each.isprintable() and each != " ")
        assert shown == visible or (len(answer) > 200 and visible.startswith(shown.removesuffix("…")))
        assert list(attached(message).values()) == [b"picture"]

    plain = outline(await asyncio.to_thread(email, "plain", None))
    await asyncio.to_thread(holds)


async def test_the_command_line_and_the_console_need_the_count_of_a_backfill_agreed_to(server, api, cli, console, mail):
    for _ in range(2):
        await api.submit()
    assert "secret" not in await cli.text("destination", "add", "visits", DESK)
    assert "--count 2" in await cli.failure("destination", "backfill", 1)
    assert await cli.text("destination", "backfill", 1, "--count", 2) == "Queued 2 deliveries.\n"
    await server.until_idle()
    await console.get("/destinations/1")
    asked = await console.post("/destinations/1/backfill", {"all": "yes"})
    assert "Send 2 deliveries?" in asked.text
    await api.submit()
    assert "Nothing was sent" in (await console.confirm(asked)).text
    await console.confirm(await console.post("/destinations/1/backfill", {"all": "yes"}))
    await server.until_idle()
    assert len(mail.messages) == 2 + 1 + 3


async def test_lists_show_the_name_and_say_why_an_email_waits(server, api, cli, console, mail):
    await server.restart(emails_per_hour=0)
    await api.add_destination(DESK, name="Repair desk")
    await api.submit()
    await server.until_idle()
    assert "reached its limit for the hour" in (await console.get("/queues/1")).text
    await api.post("/api/queues/1/pause")
    for path in ("/", "/queues", "/queues/1", "/deliveries", f"/deliveries/{(await api.only_delivery())['id']}"):
        assert "Repair desk" in (await console.get(path)).text, path
    assert "Repair desk" in await cli.text("queue", "list")
