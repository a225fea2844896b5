"""A short cut past the router for the commonest request: one small submission in JSON, with a bearer token.

The framework's work on a request costs as much as checking and storing it. Any other request, and the reply to any
refusal, is left to the route `intake.submit`.
"""

import re
from typing import Any

import msgspec
from litestar.types import Receive, Send

from formrelay.app.relay import Relay
from formrelay.store.queries.revisions import LARGE_BYTES
from formrelay.web.api.authentication import REFUSAL, SUBMIT, check_scope
from formrelay.web.api.intake import RESULT_HEADER, status_and_body

_PATH = re.compile(rb"/api/forms/([\w-]+)/submissions")
_JSON = (b"application/json", b"application/json; charset=utf-8")
_BEARER = b"Bearer "


async def take_plain_submission(relay: Relay, scope: Any, receive: Receive, send: Send) -> bool:
    """Whether the request has been dealt with."""
    if scope["method"] != "POST" or scope["query_string"] or not (path := _PATH.fullmatch(scope["raw_path"])):
        return False
    headers = dict(scope["headers"])
    credentials, size = headers.get(b"authorization", b""), int(headers.get(b"content-length", 0))
    if not (
        len(headers) == len(scope["headers"])
        and credentials.startswith(_BEARER)
        and headers.get(b"content-type") in _JSON
        and 0 < size <= min(LARGE_BYTES, relay.settings.limits.request_bytes)
    ):
        return False
    try:
        caller = await relay.tokens.authenticate(credentials.removeprefix(_BEARER).decode("latin-1").strip())
        check_scope(caller, SUBMIT)
        relay.rate_limit.admit(caller)
        body = bytearray()
        while len(body) < size:
            message = await receive()
            if message["type"] != "http.request":
                return True  # the client has left
            body += message["body"]
            relay.rate_limit.admit_bytes(caller, len(message["body"]), size - len(body))
        receipt = await relay.intake.submit(caller, path[1].decode(), bytes(body))
    except Exception as error:
        scope["state"][REFUSAL] = error
        return False
    status, stored = status_and_body(receipt)
    reply = msgspec.json.encode(stored)
    described = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
    result = RESULT_HEADER.encode(), receipt.result.encode()
    await send({"type": "http.response.start", "status": status, "headers": [result, *described]})
    await send({"type": "http.response.body", "body": reply, "more_body": False})
    return True
