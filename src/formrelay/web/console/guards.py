"""The checks before each console route: the request's origin and its session. `posted` checks its CSRF token."""

from urllib.parse import urlsplit

from litestar.types import ASGIApp, Receive, Scope, Send

from formrelay.app.access import Caller
from formrelay.base.errors import Forbidden, Unauthenticated
from formrelay.store.queries.owners import Owner
from formrelay.web.console.cookies import read_cookie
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
    owner = await request.relay.sessions.owner(read_cookie(request, "session"))
    if owner is None:
        raise Unauthenticated("Sign in to continue.")
    request.scope["user"] = Caller(owner.id)
    request.state["owner"] = owner


def owner_of(request: RelayRequest) -> Owner:
    owner: Owner = request.state["owner"]
    return owner
