import base64
import json

from aiohttp import web
from standardwebhooks import Webhook

from formrelay.base.clock import as_datetime


async def test_every_flag_of_a_destination_becomes_its_field(cli, receiver):
    flags = (
        "--when=status.unsafe --events=created,deleted --format=xml --data=full --version=1 --only=status --only=note "
        "--rbr-link --username=desk --password=secret --header=X-Team:a:b --timeout=2.5 --retry=1,60 --rate=3"
    )
    added = await cli.json("destination", "add", "visits", receiver.url, *flags.split())
    expected = {
        "when": "status.unsafe",
        "events": ["created", "deleted"],
        "format": "xml",
        "data": "full",
        "version": 1,
        "only": ["status", "note"],
        "rbr_link": True,
        "auth": {"username": "desk", "password": None},
        "headers": {"X-Team": None},
        "timeout": 2.5,
        "retry": [1, 60],
        "rate": 3,
    }
    assert {name: added[name] for name in expected} == expected
    assert "desk, with a password" in await cli.text("destination", "show", 1)
    ftp = await cli.json("destination", "add", "visits", "ftp://127.0.0.1/in", "--attach-files", "--no-rename")
    assert (ftp["attach_files"], ftp["rename"]) == (True, False)
    assert [each["id"] for each in await cli.items("destination", "list", "--form=visits")] == [1, 2]


async def test_an_edit_changes_only_what_it_names(cli, receiver):
    flags = ("--username=desk", "--password=old", "--header=A: 1", "--header=B: 2", "--when=note", "--rate=5")
    await cli.text("destination", "add", "visits", receiver.url, *flags)
    changes = ("--password=-", "--header=b:", "--header=C: 3", "--reset=rate", f"--url={receiver.url}/new")
    edited = await cli.json("destination", "edit", 1, *changes, stdin="new\n")
    assert (edited["when"], edited["rate"]) == ("note", None)
    assert "status 200" in await cli.text("destination", "test", 1)
    (request,) = receiver.requests
    assert (request.path, [request.headers.get(name) for name in "ABC"]) == ("/new", ["1", None, "3"])
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"desk:new"
    assert "destination backfill 1" in (await cli.run("destination", "edit", 1, "--when=")).err
    assert "Nothing to change" in await cli.failure("destination", "edit", 1)


async def test_a_typo_in_a_condition_adds_nothing(cli, receiver):
    message = await cli.failure("destination", "add", "visits", receiver.url, "--when", "status.unsfe")
    assert "position 1" in message
    assert 'Did you mean "unsafe"?' in message
    assert await cli.items("destination", "list") == []


async def test_a_test_that_the_receiver_refuses_fails_and_shows_the_reply(cli, api, receiver):
    await api.add_destination(receiver.url, kind="trigger")
    receiver.reply = lambda request: web.Response(status=202, text="Later")
    finished = await cli.run("destination", "test", 1)
    assert (finished.status, finished.out.splitlines()[1]) == (1, "  | Later")
    assert "needs 200" in finished.err


async def test_a_backfill_counts_first_and_then_sends(cli, api, server, receiver):
    await api.submit("a", note="1")
    await api.add_destination(receiver.url)
    assert await cli.text("destination", "backfill", 1, "--dry-run") == "Would queue 1 delivery: 1 created.\n"
    assert await cli.json("destination", "backfill", 1, "--since=2999-01-01") == {"queued": 0}
    assert await cli.text("destination", "backfill", 1) == "Queued 1 delivery.\n"
    assert await cli.json("destination", "backfill", 1) == {"queued": 0}
    assert await cli.json("destination", "backfill", 1, "--all") == {"queued": 1}
    await server.until_idle()
    assert len(receiver.requests) == 2


async def test_a_secret_is_rotated_links_are_revoked_and_a_destination_is_removed(cli, api, server, receiver):
    await api.add_destination(receiver.url, rbr_link=True)
    secret = (await cli.text("destination", "rotate-secret", 1)).strip()
    await api.submit(note="1")
    (request,) = await receiver.wait_for(1)
    signature = Webhook(secret).sign(request.id, as_datetime(request.at), request.body)
    assert signature in request.headers["webhook-signature"].split()
    link = request.json["Respondent"]["rbrLink"]
    assert (await api.send("GET", link)).status == 200
    await cli.text("destination", "revoke-links", 1)
    assert (await api.send("GET", link)).status == 404
    await cli.text("destination", "remove", 1)
    assert "no destination 1" in await cli.failure("destination", "show", 1)


async def test_a_queue_is_retried_paused_and_resumed(cli, api, server, receiver):
    async def state():
        await server.until_idle()
        return (await cli.json("queue", "show", 1))["state"], len(receiver.requests)

    await api.add_destination(receiver.url)
    receiver.reply = 503
    await api.submit(note="1")
    assert await state() == ("waiting", 1)
    assert "formrelay queue catch-up 1" in (await cli.run("queue", "show", 1)).err
    await cli.text("queue", "retry", 1)
    assert await state() == ("waiting", 2)
    await cli.text("queue", "pause", 1)
    assert "1   paused  1        0" in await cli.text("queue", "list")
    receiver.reply = 200
    await cli.text("queue", "resume", 1)
    assert await state() == ("idle", 3)


async def test_failed_deliveries_are_listed_replayed_and_discarded(cli, api, server, receiver):
    async def failed():
        await server.until_idle()
        return [each["id"] for each in await cli.items("delivery", "list", "--state=failed", "--queue=1")]

    await api.add_destination(receiver.url)
    receiver.reply = 404
    submissions = [await api.submit(note=text) for text in "abc"]
    first, second, third = await failed()
    assert third in await cli.text("delivery", "list", "--destination=1", f"--submission={submissions[2]['id']}")
    assert await cli.text("queue", "replay", 1) == "Queued 3 deliveries.\n"
    await server.until_idle()
    assert await cli.json("destination", "replay", 1) == {"queued": 3}
    await server.until_idle()
    receiver.reply = 200
    await cli.text("delivery", "replay", first)
    await cli.text("delivery", "discard", second)
    assert await failed() == [third]
    assert await cli.text("queue", "discard-failed", 1) == "Discarded 1 delivery.\n"
    attempts = (await cli.json("delivery", "show", first))["attempts"]
    assert [attempt["status"] for attempt in attempts] == [404, 404, 404, 200]


async def test_answers_labels_and_replies_stay_text(cli, api, server, receiver):
    text = "[bold]x[/] [/no] \x1b]0;title\x07\x1b[2J\x9b31m\rover\u202e"
    await api.publish(label="{note}")
    await api.add_destination(receiver.url, kind="trigger", retry=[])
    receiver.reply = lambda request: web.Response(status=500, text=text)
    submission = (await api.submit(note=text))["id"]
    await server.until_idle()
    assert "held" in await cli.text("alert", "list")
    for command in [
        ("submission", "list", "visits"),
        ("submission", "show", submission),
        ("delivery", "show", receiver.requests[0].id),
        ("alert", "show", 1),
    ]:
        for printed in (await cli.text(*command), await cli.text(*command, "--json")):
            assert "[bold]x[/] [/no]" in printed
            assert not set(printed) & set("\x1b\x07\x9b\r\u202e")
    assert json.loads(await cli.text("submission", "show", submission, "--json"))["answers"]["note"] == text
