"""Lets a web page on any origin post SurveyJS results, and read the reply. No other route is open to other origins.

Credentials are never allowed: the page sends its token itself, and a browser adds no cookie or saved password.
"""

import re
from urllib.parse import parse_qs

from litestar.types import ASGIApp, Message, Receive, Scope, Send

_ROUTE = re.compile(rb"/api/forms/[^/]+/submissions/?")
_ANY_ORIGIN = (b"access-control-allow-origin", b"*")
_ON_REPLY = (_ANY_ORIGIN, (b"access-control-expose-headers", b"formrelay-result, retry-after"))
_ON_PREFLIGHT = (
    _ANY_ORIGIN,
    (b"access-control-allow-methods", b"POST"),
    (b"access-control-allow-headers", b"authorization, content-type, idempotency-key, x-requested-with"),
    (b"access-control-max-age", b"86400"),
)


def with_surveyjs_cors(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        method = scope.get("method")
        if method not in ("POST", "OPTIONS") or not _is_surveyjs_route(scope):
            return await app(scope, receive, send)
        if method == "OPTIONS":  # a preflight carries no token
            await send({"type": "http.response.start", "status": 204, "headers": list(_ON_PREFLIGHT)})
            return await send({"type": "http.response.body", "body": b"", "more_body": False})

        async def send_opened(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ON_REPLY]
            await send(message)

        return await app(scope, receive, send_opened)

    return wrapped


def _is_surveyjs_route(scope: Scope) -> bool:
    query = scope["query_string"]
    return bool(query and _ROUTE.fullmatch(scope["raw_path"])) and parse_qs(query).get(b"from") == [b"surveyjs"]
