"""Builds the web application from all routes, middleware and error handlers."""

import re
from functools import cache
from typing import Any, cast

from litestar import Litestar, Request, Response
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from formrelay.app.relay import Relay
from formrelay.web.api import api_routes
from formrelay.web.api.plain_submissions import take_plain_submission
from formrelay.web.console import console_routes
from formrelay.web.console.pages import error_page
from formrelay.web.cors import with_surveyjs_cors
from formrelay.web.links import link_routes
from formrelay.web.metrics import metrics_routes
from formrelay.web.openrosa import openrosa_routes
from formrelay.web.openrosa.envelope import with_openrosa_replies
from formrelay.web.problems import problem_reply
from formrelay.web.request import RelayRequest, routing_path

_PHONES_HEAD = re.compile(r"/odk/[^/]+/submission/?")  # the one HEAD that has a route of its own
_ON_EVERY_REPLY = (
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
)
_FOR_PROGRAMS = ("api", "odk", "health", "metrics")


def _failure_reply(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    """Builds the reply to an error. A person who mistypes an address, or follows an expired link, gets a page."""
    for_program = request.scope["path"].lstrip("/").partition("/")[0] in _FOR_PROGRAMS
    wants_page = "text/html" in request.headers.get("accept", "") and not for_program
    return (error_page if wants_page else problem_reply)(request, error)


@cache
def all_routes() -> Litestar:
    """Built once, because that is slow. Each request brings its service in its scope."""
    return Litestar(
        [*api_routes(), link_routes(), *openrosa_routes(), *console_routes(), *metrics_routes()],
        request_class=RelayRequest,
        exception_handlers={Exception: _failure_reply},
        openapi_config=None,  # its own routes serve a page that loads scripts from elsewhere
        logging_config=None,
        request_max_body_size=None,  # `bodies` holds each route to its own limit
    )


def create_app(relay: Relay) -> ASGIApp:
    routes = all_routes()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = [*message["headers"], *_ON_EVERY_REPLY]
                if b"cache-control" not in dict(headers):
                    headers.append((b"cache-control", b"no-store"))
                message["headers"] = headers
            await send(message)

        scope.setdefault("state", {})["relay"] = relay
        if await take_plain_submission(relay, scope, receive, send_guarded):
            return
        if b"%" in scope["raw_path"]:
            scope["path"] = routing_path(scope["raw_path"])
        if scope.get("method") == "HEAD" and not _PHONES_HEAD.fullmatch(scope["path"]):
            # A copy, since the server leaves the body out by the method in its own.
            scope = cast(Scope, {**scope, "method": "GET"})
        await routes(scope, receive, send_guarded)

    return with_surveyjs_cors(with_openrosa_replies(app))
