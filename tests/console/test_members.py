"""Inviting, demoting and removing members, one address in several accounts, and who did what."""

import json
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import pytest

from formrelay.alerts.recipients import attempt_without_urls
from formrelay.app import rights
from formrelay.app.access import Caller
from formrelay.base.clock import MINUTE, iso
from formrelay.base.errors import Forbidden
from formrelay.destinations.hosts import only_host
from formrelay.store.backup import back_up, restore
from formrelay.store.queries.attempts import Attempt
from tests.cli.commands import OwnerAtTerminal
from tests.support.console import EMAIL, PASSWORD, Console
from tests.support.mail import MailServer
from tests.support.server import Server

AMINA = "amina@example.org"
both_databases = pytest.mark.only_on("sqlite", "postgres")


@pytest.fixture
async def browser(server):
    """Opens a new console, which is not signed in."""
    async with AsyncExitStack() as stack:
        yield lambda: stack.enter_async_context(Console(server))


async def join(api, browser, role, password=PASSWORD):
    member, console = await api.post("/api/members", {"email": AMINA, "role": role}), await browser()
    await console.accept(member["signin_url"], password)
    return member, console


async def sign_in(console, password):
    return await console.post("/sign-in", {"email": AMINA, "password": password})


async def make_token(api, console, scope):
    await console.get("/tokens")
    shown = await console.post("/tokens", {"name": f"her {scope}", "scope": scope})
    return api.using(shown.html.xpath("//*[@data-copy]/@data-copy")[0])


async def statuses(*clients):
    return [(await client.send("GET", "/api/forms")).status for client in clients]


@both_databases
@pytest.mark.parametrize(("method", "body"), [("DELETE", None), ("PATCH", {"role": "editor"})])
async def test_the_links_that_a_former_admin_made_stop_working(api, browser, method, body):
    member, amina = await join(api, browser, "admin")
    hers = await make_token(api, amina, "admin")
    invited = [
        await inviter.post("/api/members", {"email": email, "role": "admin"})
        for inviter, email in ((hers, "bo@example.org"), (api, "cy@example.org"))
    ]
    await api.send(method, f"/api/members/{member['id']}", body)
    stranger = await browser()
    assert [(await stranger.get(urlsplit(each["signin_url"]).path)).status for each in invited] == [404, 200]


async def test_no_two_tokens_in_use_have_one_name(api):
    first, second = [await api.post("/api/tokens", {"name": "phone"}) for _ in range(2)]
    assert [first["name"], second["name"]] == ["phone", "phone 2"]
    assert (await api.send("PATCH", f"/api/tokens/{second['id']}", {"name": "phone"})).status == 409
    await api.send("DELETE", f"/api/tokens/{first['id']}")
    assert (await api.post("/api/tokens", {"name": "phone"}))["name"] == "phone"


async def test_a_token_for_a_role_ends_when_its_maker_falls_below_that_role(api, console, browser):
    member, amina = await join(api, browser, "admin")
    editor, viewer = [await make_token(api, amina, scope) for scope in ("editor", "viewer")]
    await api.patch(f"/api/members/{member['id']}", {"role": "editor"})
    assert await statuses(editor, viewer) == [200, 200]
    asked = await console.post(f"/members/{member['id']}/role", {"role": "viewer"})
    assert ["her editor" in asked.text, "her viewer" in asked.text] == [True, False]
    await console.confirm(asked)
    assert await statuses(editor, viewer) == [401, 200]
    await api.delete(f"/api/members/{member['id']}")
    assert await statuses(viewer) == [401]


@both_databases
async def test_a_demotion_and_a_removal_hold_at_once_and_end_only_the_tokens_that_were_listed(api, console, browser):
    member, amina = await join(api, browser, "admin")
    admin, read, phone = [await make_token(api, amina, scope) for scope in ("admin", "read", "submit")]
    made_by_her_token = api.using((await admin.post("/api/tokens", {}))["token"])
    path = f"/members/{member['id']}"

    await console.get(path)
    asked = await console.post(f"{path}/role", {"role": "viewer"})
    assert ["her admin" in asked.text, "admin token" in asked.text, "her read" in asked.text] == [True, True, False]
    made_since = api.using((await admin.post("/api/tokens", {}))["token"])
    asked = await console.confirm(asked)
    assert "admin token 2" in asked.text
    assert await statuses(admin) == [200]
    await console.confirm(asked)
    assert await statuses(admin, made_by_her_token, made_since, read, phone, api) == [401, 401, 401, 200, 200, 200]
    assert [(await amina.get(page)).status for page in ("/tokens", "/forms")] == [403, 200]

    assert [each["name"] for each in await api.items(f"/api{path}/ending-tokens")] == ["her read"]
    link = (await api.post(f"/api{path}/link"))["signin_url"]
    await api.delete(f"/api{path}")
    assert await statuses(read, phone) == [401, 200]
    assert (await amina.get("/")).path == "/sign-in"
    assert (await sign_in(amina, PASSWORD)).status == 401
    assert (await amina.get("/welcome/" + link.rpartition("/")[2])).status == 404
    again = await api.post("/api/members", {"email": AMINA, "role": "admin"})
    assert (again["has_password"], await statuses(admin)) == (False, [401])


async def test_the_last_admin_stays_and_a_former_admin_cannot_finish_a_request(server, api):
    [first] = await api.items("/api/members")
    path, relay = f"/api/members/{first['id']}", server.service.relay
    for reply in (await api.send("DELETE", path), await api.send("PATCH", path, {"role": "editor"})):
        assert (reply.status, "last admin" in reply.detail) == (409, True)
    under_way = await relay.tokens.authenticate(api.token)
    await api.post("/api/members", {"email": AMINA, "role": "admin"})
    await api.delete(path)
    for late in (relay.tokens.add(under_way, {}), relay.members.add(under_way, {"email": EMAIL, "role": "admin"})):
        with pytest.raises(Forbidden, match="no longer an admin"):
            await late
    assert "/welcome/" in await relay.owners.link(EMAIL, AMINA)


@pytest.mark.parametrize(
    ("document", "status", "cause"),
    [
        ({"email": "amina", "role": "viewer"}, 422, "not an email address"),
        ({"email": f"{AMINA}\r\nBcc: b@example.org", "role": "viewer"}, 422, "not an email address"),
        ({"email": AMINA}, 422, "role"),
        ({"email": " Owner@Example.org", "role": "viewer"}, 409, "a member already"),
    ],
)
async def test_a_bad_invitation_names_its_cause(api, document, status, cause):
    reply = await api.send("POST", "/api/members", document)
    assert (reply.status, cause in reply.detail, len(await api.items("/api/members"))) == (status, True, 1)


@both_databases
async def test_an_address_has_a_password_in_each_account_and_can_switch_only_with_it(server, api, browser):
    other = await server.new_owner("other@example.org")
    _, at_work = await join(api, browser, "editor")
    second, _ = await join(other, browser, "viewer", "another long password")
    assert (second["has_password"], (await at_work.get("/account")).path) == (False, "/account")
    for password, account in ((PASSWORD, EMAIL), ("another long password", "other@example.org")):
        await sign_in(visitor := await browser(), password)
        assert f"in the account of {account}" in (await visitor.get("/account")).text

    # Whoever holds an invitation can try passwords as their own. That must tell nothing of another account's.
    await visitor.accept((await other.post(f"/api/members/{second['id']}/link"))["signin_url"], PASSWORD)
    assert "also opens" not in (await visitor.get("/account")).text
    assert (await visitor.post("/account/switch", {"member": second["id"] - 1})).status == 404

    shown = await sign_in(visitor := await browser(), PASSWORD)
    assert f"editor in the account of {EMAIL}" in shown.text
    await visitor.post("/account/switch", {"member": second["id"]})
    shown = await visitor.get("/account")
    assert "viewer in the account of other@example.org" in shown.text
    assert f"also opens The account of {EMAIL}" in shown.text


async def test_signing_in_to_ones_own_account_buys_no_guesses_at_another(server, api, browser):
    await join(api, browser, "admin")
    await join(await server.new_owner("other@example.org"), browser, "viewer", "the guesser's own")
    guesser = await browser()
    for _ in range(6):
        assert (await sign_in(guesser, "the guesser's own")).path == "/"
    assert (await sign_in(guesser, PASSWORD)).status == 401
    await server.advance(MINUTE)
    assert (await sign_in(guesser, PASSWORD)).path == "/"


async def test_an_invitation_is_emailed_and_no_reply_says_so_unless_it_was(server, api):
    assert (await api.post("/api/members", {"email": "a@example.org", "role": "viewer"}))["emailed"] is False
    async with MailServer() as mail:
        await server.restart(smtp_url=mail.url, mail_from="relay@example.org")
        invited = await api.post("/api/members", {"email": AMINA, "role": "viewer"})
        mail.refusing = True
        refused = await api.post("/api/members", {"email": "b@example.org", "role": "viewer"})
    [message] = mail.messages
    assert (message["To"], invited["emailed"], refused["emailed"]) == (AMINA, True, False)
    assert invited["signin_url"] in message.get_content()


async def test_alerts_go_to_the_members_who_want_them_and_only_admins_get_the_url(server, api, browser, receiver):
    async def alerted(path):
        mail.messages.clear()
        destination = await api.add_destination(f"{receiver.url}/{path}")
        await api.submit()
        for _ in range(3):
            await server.advance(10 * MINUTE)
        await api.delete(f"/api/destinations/{destination['id']}")
        return {message["To"]: path in message.get_content() for message in mail.messages}, len(mail.messages)

    receiver.reply = 404
    await api.publish()
    _, amina = await join(api, browser, "viewer")
    async with MailServer() as mail:
        await server.restart(smtp_url=mail.url, mail_from="relay@example.org")
        assert await alerted("hook-1") == ({EMAIL: True}, 1)
        await amina.post("/account/alerts", {"alerts": "yes"})
        assert await alerted("hook-2") == ({EMAIL: True, AMINA: False}, 2)
        mail.refused_addresses[AMINA] = "550 No such user"
        assert await alerted("hook-3") == ({EMAIL: True}, 1)
        for member in await api.items("/api/members"):
            await api.patch(f"/api/members/{member['id']}", {"alerts": False})
        assert await alerted("hook-4") == ({}, 0)


async def test_a_viewer_sees_only_the_host_of_each_type_of_destination(server, api, browser):
    async with MailServer() as mail:
        await server.restart(smtp_url=mail.url, mail_from="relay@example.org")
        await api.publish()
        host, auth = f"127.0.0.1:{mail.port}", {"username": "hidden", "password": "p"}
        added = [
            await api.add_destination("mailto:hidden@example.org", subject="hidden"),
            await api.add_destination(f"ftp://{host}/hidden", auth=auth, mirror=True, folder="hidden"),
            await api.add_destination(f"sftp://{host}/hidden", auth=auth),
            await api.add_destination("s3://bucket/hidden", endpoint=f"http://{host}", auth=auth),
            await api.add_destination(f"http://{host}/hidden", on_deleted={"url": f"http://{host}/hidden/too"}),
        ]
        _, amina = await join(api, browser, "viewer")
        for path in ("/queues", "/forms/1/destinations", *(f"/destinations/{each['id']}" for each in added)):
            shown = await amina.get(path)
            assert (shown.status, "hidden" in shown.text) == (200, False), path


@both_databases
async def test_a_revision_names_its_member_or_token_also_after_they_are_gone(server, api, console, browser):
    form = await api.publish()
    for name in ("", "", "Amina's phone"):
        await console.get(f"/forms/{form['id']}/connect")
        shown = await console.post(f"/forms/{form['id']}/connect", {"way": "phone", "name": name})
    *numbered, token = (await api.items("/api/tokens"))[1:]
    assert ([each["name"] for each in numbered], token["last_used_at"]) == (["Phone", "Phone 2"], None)
    secret = "frt_" + shown.body.partition("frt_")[2][:48]
    submission = await api.using(secret).submit(note="first")
    await server.restart()
    token = await api.get(f"/api/tokens/{token['id']}")
    assert (token["last_four"], token["last_used_at"]) == (secret[-4:], iso(server.clock.now()))

    member, amina = await join(api, browser, "editor")
    page = f"/submissions/{submission['id']}"
    await api.patch(f"/api{page}", {"answers": {"note": "second"}, "by": "somebody else"})
    await amina.get(f"{page}/edit")
    await amina.post(f"{page}/edit", {"revision": 2}, {})
    await api.delete(f"/api/tokens/{token['id']}")
    await api.delete(f"/api/members/{member['id']}")
    history = await api.items(f"/api{page}/revisions")
    makers = [(each["made_by"]["member"], (each["made_by"]["token"] or {}).get("name")) for each in history]
    assert makers == [(None, "Amina's phone"), (None, "first token"), (AMINA, None)]
    assert history[-1]["token"] == {
        "id": token["id"],
        "name": "Amina's phone",
        "last_four": secret[-4:],
        "revoked": True,
    }
    assert f"Through the tokenAmina's phone …{secret[-4:]} (revoked)" in (await console.get(page)).text


@both_databases
async def test_activity_says_who_did_what_and_holds_no_answer_secret_or_url(api, console, browser, receiver):
    await api.publish()
    destination = await api.add_destination(f"{receiver.url}/hidden-path", auth={"bearer": "hidden-token"})
    path, submission = f"/api/destinations/{destination['id']}", await api.submit("hidden-key", note="hidden-answer")
    await api.patch(path, {"url": f"{receiver.url}/hidden-too", "when": 'note = "hidden-answer"'})
    await api.patch(path, {})
    assert (await api.send("PATCH", path, {"timeout": -1})).status == 422
    secret = (await api.post(f"{path}/rotate-secret"))["secret"]
    member, amina = await join(api, browser, "editor")
    await amina.post("/account/alerts", {"alerts": "yes"})
    assert (await amina.get("/forms/visits/export?format=csv&q=hidden-answer")).status == 200
    await amina.confirm(await amina.post(f"/submissions/{submission['id']}/delete"))
    await api.delete(f"/api/members/{member['id']}")
    await api.delete(path)
    await api.delete("/api/forms/visits")

    entries = await api.items("/api/activity")
    assert [(each["member"], each["token_name"]) for each in entries] == [
        *[(EMAIL, "first token")] * 5,
        *[(AMINA, None)] * 3,
        *[(EMAIL, "first token")] * 3,
    ]
    assert [f"{each['action']} {each['kind']}: {each['detail'].partition('from the form')[0]}" for each in entries] == [
        "added form: version 1",
        "added destination: ",
        "changed destination: url, when; ",
        "changed destination: new signing secret; ",
        "added member: as editor",
        "changed member: alerts by email on",
        "exported submission: a selection, as csv",
        'deleted submission: of the form "Visits"',
        "removed member: ",
        "removed destination: ",
        "removed form: with 0 submissions",
    ]
    for shown in (json.dumps(entries), (await console.get("/activity")).text):
        assert [each for each in ("hidden-", secret, "/welcome/") if each in shown] == []


async def test_members_and_activity_are_in_a_backup(server, api, browser, storage, new_storage, tmp_path):
    await join(api, browser, "editor")
    before = [await api.items(f"/api/{noun}") for noun in ("members", "activity")]
    await back_up(storage, tmp_path / "backup.zip")
    await restore(restored := new_storage("sqlite"), tmp_path / "backup.zip")
    async with Server(restored) as second, Console(second) as amina:
        assert [await second.api(api.token).items(f"/api/{noun}") for noun in ("members", "activity")] == before
        assert (await sign_in(amina, PASSWORD)).path == "/"


async def test_the_command_line_lists_the_tokens_before_it_ends_them(server, api, browser):
    terminal = OwnerAtTerminal(server.url, api.token)
    link = await terminal.text("member", "add", AMINA, "--role", "admin")
    await (amina := await browser()).accept(link.strip())
    hers, member = await make_token(api, amina, "admin"), (await terminal.items("member", "list"))[1]
    stopped = await terminal.run("member", "remove", member["id"])
    assert (stopped.status, "her admin" in stopped.err, await statuses(hers)) == (1, True, [200])
    changed = await terminal.json("member", "set", member["id"], "--role", "viewer", "--alerts", "--confirm")
    assert (changed["role"], changed["alerts"], await statuses(hers)) == ("viewer", True, [401])
    await terminal.text("member", "remove", member["id"])
    assert "from admin to viewer" in await terminal.text("activity", "--kind", "member")


async def test_an_operation_that_no_list_names_is_for_admins(server):
    class Things:
        def new(self, caller):
            return "done"

    class Relay:
        def __init__(self):
            self.things = Things()

    rights.enforce(relay := Relay())
    assert relay.things.new(Caller(1)) == "done"
    with pytest.raises(Forbidden, match="needs the role admin"):
        relay.things.new(Caller(1, role="editor"))
    assert set(rights.ROLES) - {".".join(each) for each in rights.operations(server.service.relay)} == set()


def test_what_an_error_quotes_of_the_receiver_is_left_out():
    error = 'Signing in to the database failed: database "warehouse" does not exist.'
    shown = attempt_without_urls(Attempt(0, 0, None, error, "warehouse"))
    assert (shown.error, shown.response) == ("Signing in to the database failed: (admins see the rest)", None)


def test_only_the_host_is_left_of_each_kind_of_url():
    urls = ["https://u:p@example.org:8443/a@b?c", "s3://bucket/x", "http://[::1]?k=v", "mailto:a@b.org,c@example.org"]
    hosts = ["https://example.org:8443", "s3://bucket", "http://[::1]", "mailto:…@example.org"]
    assert [only_host(url) for url in urls] == [only_host(host) for host in hosts] == hosts
