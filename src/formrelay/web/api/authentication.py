"""Who may call a route of the API. A route is for `admin` tokens alone unless it names more scopes."""

import base64
from collections.abc import Sequence
from typing import Any

from litestar.connection import ASGIConnection

from formrelay.app.access import Caller
from formrelay.base.errors import Forbidden, Unauthenticated

READ = ("admin", "read")
SUBMIT = ("admin", "submit")
ANY_SCOPE = ("admin", "read", "submit")
REFUSAL = "refusal"
"""Names, in a request's state, the error that `plain_submissions` met, and that its route is only to answer with."""


async def require_token(connection: ASGIConnection[Any, Any, Any, Any]) -> None:
    if refusal := connection.scope["state"].pop(REFUSAL, None):
        raise refusal
    caller = await connection.scope["state"]["relay"].tokens.authenticate(presented_token(connection))
    check_scope(caller, connection.route_handler.opt.get("scopes", ("admin",)))
    connection.scope["user"] = caller


def check_scope(caller: Caller, scopes: Sequence[str]) -> None:
    if caller.scope not in scopes:
        raise Forbidden(f"This needs a token with the scope {' or '.join(scopes)}, but this one has {caller.scope}.")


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
