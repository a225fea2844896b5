"""Who may call a route of the API. A route is for `admin` tokens alone unless it names more scopes."""

import base64
from typing import Any

from litestar.connection import ASGIConnection

from formrelay.base.errors import Forbidden, Unauthenticated

READ = ("admin", "read")
SUBMIT = ("admin", "submit")
ANY_SCOPE = ("admin", "read", "submit")


async def require_token(connection: ASGIConnection[Any, Any, Any, Any]) -> None:
    caller = await connection.scope["state"]["relay"].tokens.authenticate(presented_token(connection))
    scopes = connection.route_handler.opt.get("scopes", ("admin",))
    if caller.scope not in scopes:
        raise Forbidden(f"This needs a token with the scope {' or '.join(scopes)}, but this one has {caller.scope}.")
    connection.scope["user"] = caller


def presented_token(connection: ASGIConnection[Any, Any, Any, Any]) -> str:
    scheme, _, credentials = connection.headers.get("authorization", "").strip().partition(" ")
    match scheme.lower():
        case "bearer":
            return credentials.strip()
        case "basic":
            try:
                return base64.b64decode(credentials).partition(b":")[2].decode().strip()
            except ValueError:
                raise Unauthenticated("The Basic credentials are not valid base64 of user:token.") from None
    raise Unauthenticated('Send a token, as "Authorization: Bearer TOKEN" or as the password of Basic authentication.')
