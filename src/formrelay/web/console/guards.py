"""The checks before each console route: the request's origin, its session and its CSRF token."""

from typing import Any, cast
from urllib.parse import urlsplit

from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from formrelay.app.access import Caller
from formrelay.base.errors import Forbidden, Unauthenticated
from formrelay.store.queries.owners import Owner
from formrelay.web.bodies import is_multipart
from formrelay.web.console.cookies import read_cookie
from formrelay.web.console.posted import check_csrf_token, read_fields
from formrelay.web.request import RelayRequest

_READING = ("GET", "HEAD", "OPTIONS")


async def require_same_origin(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """Refuses a change that another site asked for. This also protects signing in, which has no CSRF token yet."""
    request = cast(RelayRequest, connection)
    if request.method in _READING:
        return
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own_hosts = (request.headers.get("host"), urlsplit(request.relay.public_url).netloc)
    if not (site in ("same-origin", "none") if site else origin is None or origin.partition("://")[2] in own_hosts):
        raise Forbidden("Another site sent your browser here to change something. Nothing was changed.")


async def require_session(connection: ASGIConnection[Any, Any, Any, Any], route: BaseRouteHandler) -> None:
    request = cast(RelayRequest, connection)
    owner = await request.relay.sessions.owner(read_cookie(request, "session"))
    if owner is None:
        raise Unauthenticated("Sign in to continue.")
    request.scope["user"] = Caller(owner.id)
    request.state["owner"] = owner
    # An upload is streamed by its route, through `posted_parts`, which checks the token.
    if request.method not in _READING and not (route.opt.get("uploads") and is_multipart(request)):
        check_csrf_token(request, (await read_fields(request)).text("csrf"))


def owner_of(request: RelayRequest) -> Owner:
    owner: Owner = request.state["owner"]
    return owner
