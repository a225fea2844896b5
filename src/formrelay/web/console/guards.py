"""The checks before each console route: the request's origin, session and role. `posted` checks its CSRF token."""

from urllib.parse import urlsplit

from litestar.types import ASGIApp, Receive, Scope, Send

from formrelay.app.access import Caller
from formrelay.base.errors import Forbidden, Unauthenticated
from formrelay.store.queries.members import Member
from formrelay.web.console.cookies import read_cookie
from formrelay.web.console.page_rights import role_for
from formrelay.web.request import RelayRequest

READING = ("GET", "HEAD", "OPTIONS")


def same_origin_only(app: ASGIApp) -> ASGIApp:
    """The middleware of the routes that need no session."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        require_same_origin(RelayRequest(scope, receive, send))
        await app(scope, receive, send)

    return middleware


def require_same_origin(request: RelayRequest) -> None:
    """Refuses a change that another site asked for. This also protects signing in, which has no CSRF token yet."""
    if request.method in READING:
        return
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own_hosts = (request.headers.get("host"), urlsplit(request.relay.public_url).netloc)
    if not (site in ("same-origin", "none") if site else origin is None or origin.partition("://")[2] in own_hosts):
        raise Forbidden("Another site sent your browser here to change something. Nothing was changed.")


async def require_session(request: RelayRequest) -> None:
    """The member is read for each request, so a removal or a change of role holds at once."""
    member = await request.relay.sessions.member(read_cookie(request, "session"))
    if member is None:
        raise Unauthenticated("Sign in to continue.")
    request.scope["user"] = Caller(member.owner_id, role=member.role, member_id=member.id, email=member.email)
    request.state["member"] = member
    request.caller.check_role(role_for(request.method, request.scope["path"]))


def member_of(request: RelayRequest) -> Member:
    member: Member = request.state["member"]
    return member
