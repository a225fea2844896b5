import asyncio
from urllib.parse import urlencode

import pytest

from formrelay.app.accounts import passwords
from formrelay.base.clock import DAY, MINUTE
from formrelay.net.addresses import network_of
from formrelay.store.queries import members
from tests.support.console import EMAIL, PASSWORD, Console, welcome_path
from tests.support.server import Server


@pytest.fixture
async def visitor(server):
    async with Console(server) as client:
        yield client


async def sign_in(client, password=PASSWORD, email=EMAIL, next="", **options):
    return await client.post("/sign-in", {"email": email, "password": password, "next": next}, **options)


async def test_a_link_can_be_opened_often_but_sets_a_password_once(server, api, visitor):
    link = await welcome_path(server)
    assert [(await visitor.get(link)).status for _ in range(2)] == [200, 200]
    assert "at least 10 characters" in (await visitor.post(link, {"password": "short"})).text
    assert (await visitor.post(link, {"password": PASSWORD})).path == "/"
    again = await visitor.post(link, {"password": "another password"})
    assert (again.status, "has been used" in again.text) == (404, True)


async def test_a_password_is_kept_as_a_costly_argon2_hash(server, api, visitor, monkeypatch, cheap_passwords):
    monkeypatch.setattr(passwords, "_hasher", cheap_passwords)
    await visitor.welcome()
    [hashed] = (await server.service.store.database.read(lambda tx: members.password_hashes(tx, EMAIL))).values()
    assert hashed.startswith("$argon2id$v=19$m=65536,t=3,")


async def test_of_two_who_use_a_link_at_once_only_one_gets_in(server, api, visitor):
    link = await welcome_path(server)
    replies = await asyncio.gather(*(visitor.post(link, {"password": PASSWORD + end}) for end in "12"))
    assert sorted(reply.status for reply in replies) == [200, 404]


async def test_a_link_is_no_session_and_expires(server, api, visitor):
    link = await welcome_path(server)
    as_session = await visitor.get("/", headers={"Cookie": f"formrelay-session={link.rpartition('/')[2]}"})
    assert as_session.path == "/sign-in"
    await server.advance(7 * DAY)
    assert (await visitor.get(link)).status == 404


async def test_setting_a_password_ends_other_sessions(console, visitor):
    await visitor.welcome()
    assert (await console.get("/")).path == "/sign-in"


@pytest.mark.only_on("sqlite", "postgres")
async def test_changing_the_password_needs_the_old_one_and_signs_others_out(console, visitor):
    await sign_in(visitor)
    assert (await console.post("/account", {"current": "wrong", "password": "a new password"})).status == 422
    assert "is changed" in (await console.post("/account", {"current": PASSWORD, "password": "a new password"})).text
    assert (await visitor.get("/")).path == "/sign-in"
    assert (await sign_in(visitor)).status == 401
    assert (await sign_in(visitor, "a new password", " Owner@Example.org ")).path == "/"


async def test_a_session_ends_on_the_server_at_sign_out(console, visitor):
    cookie = {"Cookie": "; ".join(f"{each.key}={each.value}" for each in console.session.cookie_jar)}
    assert (await visitor.get("/", headers=cookie)).path == "/"
    await console.post("/sign-out")
    assert (await visitor.get("/", headers=cookie)).path == "/sign-in"


async def test_a_session_lasts_two_weeks(server, console):
    await server.advance(14 * DAY - 1)
    assert (await console.get("/")).path == "/"
    await server.advance(1)
    assert (await console.get("/")).path == "/sign-in"


async def test_an_unknown_email_is_treated_like_a_wrong_password(console, visitor):
    async def guesses(email):
        replies = [await sign_in(visitor, "wrong", email) for _ in range(6)]
        return [(reply.status, reply.body.replace(email, "")) for reply in replies]

    known = await guesses(EMAIL)
    assert [status for status, _ in known] == [401] * 5 + [429]
    assert await guesses("nobody@example.org") == known


async def test_guessing_at_once_gains_nothing_and_the_wait_ends(server, console, visitor):
    replies = await asyncio.gather(*(sign_in(visitor, f"guess {number}") for number in range(12)))
    assert sorted(reply.status for reply in replies) == [401] * 5 + [429] * 7
    assert (await sign_in(visitor)).status == 429
    await server.advance(MINUTE)
    assert (await sign_in(visitor)).path == "/"


async def test_a_stranger_cannot_keep_out_a_browser_that_has_signed_in_before(console, visitor):
    await console.post("/sign-out")
    assert [(await sign_in(visitor, "wrong")).status for _ in range(6)][-1] == 429
    assert (await sign_in(console)).path == "/"


def test_an_ipv6_customer_counts_as_one_network():
    assert network_of("2001:db8::1") == network_of("2001:db8::ffff:2") != network_of("2001:db8:0:1::1")
    assert network_of("::ffff:192.0.2.1") == network_of("192.0.2.1") != network_of("192.0.2.2")


async def test_signing_in_leads_back_to_the_page_but_never_to_another_site(console, visitor):
    asked = await visitor.get("/deliveries?state=failed")
    [back] = asked.html.xpath("//input[@name='next']/@value")
    assert (await sign_in(visitor, next=back)).path == "/deliveries?state=failed"
    for elsewhere in ("//example.org", "https://example.org", "/\\example.org", "/\t/example.org", "/\r\nX: y"):
        reply = await visitor.get("/sign-in?" + urlencode({"next": elsewhere}), allow_redirects=False)
        assert reply.headers["Location"] == "/"
    assert (await sign_in(visitor, next="//example.org", allow_redirects=False)).headers["Location"] == "/"


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_cookies_are_hidden_from_scripts_and_other_sites_and_secure_over_https(storage, scheme):
    async with Server(storage, trusted_proxy=("127.0.0.1",)) as server, Console(server) as client:
        await server.new_owner(EMAIL)
        options = {"headers": {"X-Forwarded-Proto": scheme}, "allow_redirects": False}
        reply = await client.post(await welcome_path(server), {"password": PASSWORD}, **options)
    cookies = [cookie.lower() for cookie in reply.headers.getall("Set-Cookie")]
    assert len(cookies) == 2
    for cookie in cookies:
        assert "; httponly" in cookie and "; samesite=lax" in cookie
        assert ("; secure" in cookie) == cookie.startswith("__host-") == (scheme == "https")
