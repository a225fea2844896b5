"""Makes every reply below /odk/ one that a phone understands, whichever layer it came from."""

from http import HTTPStatus

import msgspec
from litestar.types import ASGIApp, HTTPResponseStartEvent, Message, Receive, Scope, Send

from formrelay.web.openrosa import replies
from formrelay.web.problems import Problem

_VERSION = (b"x-openrosa-version", b"1.0")
_REPLACED = (b"content-type", b"content-length")
_NO_SUCH_ADDRESS = "There is nothing at this address. The server URL ends with the token: /odk/TOKEN."


def with_openrosa_replies(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if not scope.get("path", "").startswith("/odk/"):
            return await app(scope, receive, send)
        failure: HTTPResponseStartEvent | None = None
        problem = bytearray()

        async def send_translated(message: Message) -> None:
            nonlocal failure
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], _VERSION]
                if message["status"] >= 400:
                    failure = message
                    return
            elif failure and message["type"] == "http.response.body":
                problem.extend(message["body"])
                if message.get("more_body"):
                    return
                message["body"] = body = replies.message(_detail(failure["status"], problem), "error")
                failure["headers"] = [
                    *(header for header in failure["headers"] if header[0].lower() not in _REPLACED),
                    (b"content-type", f"{replies.MEDIA_TYPE}; charset=utf-8".encode()),
                    (b"content-length", str(len(body)).encode()),
                ]
                await send(failure)
            await send(message)

        return await app(scope, receive, send_translated)

    return wrapped


def _detail(status: int, problem: bytearray) -> str:
    try:
        detail = msgspec.json.decode(problem, type=Problem).detail
    except msgspec.DecodeError:
        return HTTPStatus(status).phrase
    return _NO_SUCH_ADDRESS if "/api/openapi.json" in detail else detail
