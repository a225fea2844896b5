"""Console pages for signing in and out, and for setting a password."""

from litestar import get, post
from litestar.params import FromPath

from formrelay.app.accounts.sessions import SESSION_LIFETIME, SHORTEST_PASSWORD, SignedIn
from formrelay.base.clock import DAY
from formrelay.base.errors import BadContent, TooOften, Unauthenticated
from formrelay.web.console.cookies import clear_cookie, read_cookie, set_cookie
from formrelay.web.console.guards import owner_of
from formrelay.web.console.pages import Html, own_path, redirect, refused, render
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
    if await request.relay.sessions.owner(read_cookie(request, "session")):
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
    return _signed_in(request, signed_in, back)


@get("/welcome/{secret:str}")
async def welcome_page(request: RelayRequest, secret: FromPath[str]) -> Html:
    invited = await request.relay.sessions.invited(secret)
    return render(request, "welcome.html", email=invited.email, shortest=SHORTEST_PASSWORD)


@post("/welcome/{secret:str}")
async def set_password(request: RelayRequest, secret: FromPath[str]) -> Html:
    invited = await request.relay.sessions.invited(secret)
    try:
        signed_in = await request.relay.sessions.set_password(secret, (await read_fields(request)).exact("password"))
    except BadContent as error:
        return refused(request, error, "welcome.html", email=invited.email, shortest=SHORTEST_PASSWORD)
    return _signed_in(request, signed_in, "/")


@get("/account")
async def account_page(request: RelayRequest) -> Html:
    return render(request, "account.html", shortest=SHORTEST_PASSWORD)


@post("/account")
async def change_password(request: RelayRequest) -> Html:
    current, new = map(fields_of(request).exact, ("current", "password"))
    try:
        signed_in = await request.relay.sessions.change_password(owner_of(request), current, new)
    except (BadContent, TooOften) as error:
        return refused(request, error, "account.html", shortest=SHORTEST_PASSWORD)
    return _signed_in(request, signed_in, "/account?changed=1")


@post("/sign-out")
async def sign_out(request: RelayRequest) -> Html:
    await request.relay.sessions.sign_out(owner_of(request), read_cookie(request, "session"))
    reply = redirect(request, "/sign-in")
    clear_cookie(request, reply, "session")
    return reply


OPEN_ROUTES = [sign_in_page, sign_in, welcome_page, set_password]
ROUTES = [account_page, change_password, sign_out]
