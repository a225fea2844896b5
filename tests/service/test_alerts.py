"""Alerts, and their emails through a real SMTP server."""

from functools import partial

import pytest
from aiohttp import web
from aiosmtpd.smtp import AuthResult

from formrelay.base.clock import DAY, HOUR, MINUTE, SECOND, as_datetime, iso
from formrelay.net import mail as mail_module
from formrelay.store.queries import queues
from tests.support.certificates import Authority
from tests.support.mail import MailServer


@pytest.fixture
async def mail(server):
    async with MailServer() as listening:
        await server.restart(smtp_url=listening.url, mail_from="relay@example.org")
        yield listening


async def kinds(api):
    return [alert["kind"] for alert in await api.items("/api/alerts")]


async def test_a_hold_is_emailed_once_with_each_attempt_and_the_text_of_each_500(server, api, receiver, mail):
    replies = iter(
        [(500, "Table «visits» is locked\r\nTry later\x1b[2J"), (404, "not this"), *[(500, "Disk full")] * 4]
    )
    receiver.reply = lambda request: web.Response(**dict(zip(("status", "text"), next(replies), strict=True)))
    destination = await api.add_destination(f"{receiver.url}/notify", kind="trigger", auth={"bearer": "secret-token"})
    first = await api.submit(note="secret-answer")
    await api.submit(note="secret-answer")
    for minutes in (1, 5, 20, 60, 240, 1000):
        await server.advance(minutes * MINUTE)

    [message], [alert] = mail.messages, await api.items("/api/alerts")
    text = message.get_content().replace("\r\n", "\n").strip()
    assert (message["To"], message["From"], alert["kind"]) == ("owner@example.org", "relay@example.org", "held")
    assert "on hold" in message["Subject"]
    assert text == alert["text"]
    for part in (
        '"Visits"',
        f"{receiver.url}/notify",
        "2 notifications wait",
        f"{server.url}/queues/{destination['queue']}",
    ):
        assert part in text
    assert "> Table «visits» is locked\n> Try later" in text
    assert (text.count("Attempt "), text.count("> Disk full"), text.count("404 Not Found")) == (6, 4, 1)
    assert not any(part in text for part in ("secret-", "not this", "\x1b"))

    await api.delete(f"/api/submissions/{first['id']}")
    assert "Disk full" not in (await api.get(f"/api/alerts/{alert['id']}"))["text"]


async def test_each_hold_has_its_own_alert_with_its_own_attempts(server, api, receiver):
    receiver.reply = 503
    destination = await api.add_destination(receiver.url, kind="trigger", retry=[0])
    await api.submit()
    await server.until_idle()
    await api.post(f"/api/queues/{destination['queue']}/resume")
    await server.until_idle()
    alerts = await api.items("/api/alerts")
    assert [(each["kind"], each["text"].count("Attempt "), each["emailed_at"]) for each in alerts] == [
        ("held", 2, None)
    ] * 2


async def test_failures_are_told_together_and_then_at_most_hourly_with_their_count(server, api, receiver, mail):
    receiver.reply = 401
    await api.add_destination(receiver.url)
    for count, wait in ((20, 15 * SECOND), (3, MINUTE - 15 * SECOND)):
        for _ in range(count):
            await api.submit()
        await server.until_idle()
        assert (await api.items("/api/alerts"))[0]["text"].startswith("20 deliveries to")
        await server.advance(wait)
        assert len(mail.messages) == 1
    await server.advance(HOUR - 2 * MINUTE)
    assert len(mail.messages) == 1
    await server.advance(MINUTE)
    await server.advance(DAY)
    first, second = (message.get_content() for message in mail.messages)
    assert first.startswith("20 deliveries to")
    assert second.startswith("3 deliveries to")
    assert f"since {as_datetime(receiver.requests[1].at):%a %d %b %Y, %H:%M} UTC" in second
    assert "401 Unauthorized" in second
    assert await kinds(api) == ["failed", "failed"]


async def test_failures_that_were_dealt_with_unannounced_do_not_delay_the_next_alert(server, api, receiver):
    receiver.reply = 401
    destination = await api.add_destination(receiver.url)
    for _ in range(2):
        await api.submit()
    await server.until_idle()
    await api.post(f"/api/queues/{destination['queue']}/discard-failed")
    await server.advance(HOUR)
    await api.submit()
    await server.until_idle()
    assert await kinds(api) == ["failed", "failed"]


async def test_an_outage_gives_one_stalled_alert_and_one_when_it_ends(server, api, receiver, mail):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.submit()
    for minutes in (1, 5):
        await server.advance(minutes * MINUTE)
    assert await kinds(api) == []
    for minutes in (25, 30, 30):
        await server.advance(minutes * MINUTE)
    assert await kinds(api) == ["stalled"]
    receiver.reply = 200
    await server.advance(30 * MINUTE)
    await api.submit()
    await server.until_idle()
    assert (await kinds(api), len(mail.messages)) == (["stalled", "recovered"], 2)


async def test_a_stalled_queue_that_is_emptied_needs_no_attention_but_still_tells_of_its_recovery(
    server, api, receiver
):
    receiver.reply = 503
    await api.add_destination(receiver.url)
    await api.submit()
    await server.advance(HOUR)
    needing_attention = partial(server.service.store.database.read, queues.needing_attention)
    assert [queue.stalled for queue in await needing_attention()] == [True]
    await api.post(f"/api/deliveries/{receiver.requests[0].id}/discard")
    assert await needing_attention() == []
    receiver.reply = 200
    await api.submit()
    await server.until_idle()
    assert await kinds(api) == ["stalled", "recovered"]


async def test_a_short_outage_is_not_added_to_an_earlier_one(server, api, receiver):
    await api.add_destination(receiver.url, retry=[60, 60])
    receiver.reply = 503
    for _ in range(2):
        await api.submit()
        for wait in (MINUTE, MINUTE, DAY):
            await server.advance(wait)
    assert await kinds(api) == ["failed", "failed"]


async def test_an_email_that_cannot_be_sent_is_retried_across_a_restart_and_blocks_nothing(server, api, receiver, mail):
    mail.refusing = True
    receiver.reply = lambda request: 404 if request.summary[1] == "bad" else 200
    await api.add_destination(receiver.url)
    await api.submit("bad")
    await api.submit("good")
    await server.advance(MINUTE)
    assert (len(receiver.requests), (await api.items("/api/alerts"))[0]["emailed_at"]) == (2, None)
    mail.refusing = False
    await server.restart()
    await server.advance(MINUTE)
    assert (len(mail.messages), (await api.items("/api/alerts"))[0]["emailed_at"]) == (1, iso(server.clock.now()))


@pytest.mark.parametrize("mail_is_late", [False, True])
async def test_an_outage_that_stopped_the_mail_too_is_not_told_after_its_end(server, api, receiver, mail, mail_is_late):
    mail.refusing, receiver.reply = True, 503
    destination = await api.add_destination(receiver.url)
    await api.submit()
    for wait in (MINUTE, HOUR, HOUR, 3 * HOUR):
        await server.advance(wait)
    mail.refusing, receiver.reply = mail_is_late, 200
    await api.post(f"/api/queues/{destination['queue']}/retry")
    await server.until_idle()
    mail.refusing = False
    await server.advance(MINUTE)
    assert [message["Subject"].partition(" are ")[2] for message in mail.messages] == [
        "not arriving",
        "arriving again",
    ]


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
@pytest.mark.parametrize("offers_tls", [True, False])
async def test_a_mail_server_that_is_not_on_loopback_must_offer_tls(
    server, api, receiver, tmp_path, monkeypatch, offers_tls
):
    monkeypatch.setattr(mail_module, "is_loopback", lambda host: False)
    authority, sign_ins = Authority(tmp_path), []

    def sign_in(smtp, session, envelope, mechanism, credentials):
        sign_ins.append(tuple(credentials))
        return AuthResult(success=True)

    tls = authority.server_context("127.0.0.1") if offers_tls else None
    async with MailServer(tls_context=tls, authenticator=sign_in, auth_require_tls=offers_tls) as mail:
        await server.restart(smtp_url=f"smtp://relay:p%40ss@127.0.0.1:{mail.port}", ca_file=authority.ca_file)
        receiver.reply = 404
        await api.add_destination(receiver.url)
        await api.submit()
        await server.advance(MINUTE)
    assert (len(mail.messages), sign_ins) == ((1, [(b"relay", b"p@ss")]) if offers_tls else (0, []))


async def test_without_smtp_the_server_says_that_alerts_are_not_emailed(server, caplog):
    await server.restart()
    assert "Alerts are not emailed" in caplog.text


async def test_a_new_mail_server_is_told_only_of_what_is_still_wrong(server, api, receiver):
    receiver.reply = 404
    for path in ("/fixed", "/broken"):
        await api.add_destination(receiver.url + path)
    for _ in range(2):
        await api.submit()
        await server.advance(2 * HOUR)
    receiver.reply = 200
    await api.post("/api/queues/1/catch-up")
    await server.until_idle()
    async with MailServer() as mail:
        await server.restart(smtp_url=mail.url)
        await server.advance(HOUR)
    assert len(await kinds(api)) == 4
    assert ["/broken" in message.get_content() for message in mail.messages] == [True]
