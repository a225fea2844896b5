"""Console pages for signing in and out, and for a member's own password, alerts and accounts."""

from typing import Any

from litestar import get, post
from litestar.params import FromPath

from formrelay.app.accounts.passwords import SHORTEST_PASSWORD
from formrelay.app.accounts.sessions import SESSION_LIFETIME, SignedIn
from formrelay.base.clock import DAY
from formrelay.base.errors import BadContent, TooOften, Unauthenticated
from formrelay.web.console.cookies import clear_cookie, read_cookie, set_cookie
from formrelay.web.console.guards import member_of
from formrelay.web.console.pages import Html, as_number, own_path, redirect, refused, render
from formrelay.web.console.posted import fields_of, read_fields
from formrelay.web.request import RelayRequest


def _signed_in(request: RelayRequest, signed_in: SignedIn, path: str) -> Html:
    reply = redirect(request, path)
    set_cookie(request, reply, "session", signed_in.session, SESSION_LIFETIME)
    set_cookie(request, reply, "browser", signed_in.browser_mark, 365 * DAY)
    return reply


@get("/sign-in")
async def sign_in_page(request: RelayRequest) -> Html:
    back = own_path(request.query_params.get("next", ""))
    if await request.relay.sessions.member(read_cookie(request, "session")):
        return redirect(request, back)
    return render(request, "sign_in.html", email="", back=back)


@post("/sign-in")
async def sign_in(request: RelayRequest) -> Html:
    fields = await read_fields(request)
    email, back = fields.text("email"), own_path(fields.text("next"))
    address, mark = request.client.host if request.client else "", read_cookie(request, "browser")
    try:
        signed_in = await request.relay.sessions.sign_in(email, fields.exact("password"), address, mark)
    except (Unauthenticated, TooOften) as error:
        return refused(request, error, "sign_in.html", email=email, back=back)
    return _signed_in(request, signed_in, "/account" if signed_in.has_other_accounts and back == "/" else back)


@get("/welcome/{secret:str}")
async def welcome_page(request: RelayRequest, secret: FromPath[str]) -> Html:
    invited = await request.relay.sessions.invited(secret)
    return render(request, "welcome.html", invited=invited, shortest=SHORTEST_PASSWORD)


@post("/welcome/{secret:str}")
async def set_password(request: RelayRequest, secret: FromPath[str]) -> Html:
    invited = await request.relay.sessions.invited(secret)
    try:
        signed_in = await request.relay.sessions.set_password(secret, (await read_fields(request)).exact("password"))
    except BadContent as error:
        return refused(request, error, "welcome.html", invited=invited, shortest=SHORTEST_PASSWORD)
    return _signed_in(request, signed_in, "/")


async def _account(request: RelayRequest) -> dict[str, Any]:
    others = await request.relay.sessions.other_accounts(member_of(request), read_cookie(request, "session"))
    return {"shortest": SHORTEST_PASSWORD, "others": others, "emails": bool(request.relay.settings.smtp_url)}


@get("/account")
async def account_page(request: RelayRequest) -> Html:
    return render(request, "account.html", **await _account(request))


@post("/account")
async def change_password(request: RelayRequest) -> Html:
    current, new = map(fields_of(request).exact, ("current", "password"))
    try:
        signed_in = await request.relay.sessions.change_password(member_of(request), current, new)
    except (BadContent, TooOften) as error:
        return refused(request, error, "account.html", **await _account(request))
    return _signed_in(request, signed_in, "/account?changed=1")


@post("/account/alerts")
async def choose_alerts(request: RelayRequest) -> Html:
    wanted = fields_of(request).text("alerts") == "yes"
    await request.relay.members.choose_alerts(request.caller, wanted)
    return redirect(request, "/account", f"Alerts by email are {'on' if wanted else 'off'} for you.")


@post("/account/switch")
async def switch_account(request: RelayRequest) -> Html:
    session, wanted = read_cookie(request, "session"), as_number(fields_of(request).text("member"))
    return _signed_in(request, await request.relay.sessions.switch(member_of(request), session, wanted), "/")


@post("/sign-out")
async def sign_out(request: RelayRequest) -> Html:
    await request.relay.sessions.sign_out(member_of(request), read_cookie(request, "session"))
    reply = redirect(request, "/sign-in")
    clear_cookie(request, reply, "session")
    return reply


OPEN_ROUTES = [sign_in_page, sign_in, welcome_page, set_password]
ROUTES = [account_page, change_password, choose_alerts, switch_account, sign_out]
