"""The baselines' HTTP intake. Like formrelay's for a plain submission, it runs on uvicorn with no framework."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn

_REPLY = b'{"accepted":true}'
_HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(_REPLY))]


def serve(accept: Callable[[str, bytes], Awaitable[None]]) -> None:
    """Serves HTTP, and calls `accept` with each submission's path at the receiver and its body."""

    async def app(scope: Any, receive: Any, send: Any) -> None:
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
        await accept("/" + scope["path"].split("/")[3], body)
        await send({"type": "http.response.start", "status": 201, "headers": _HEADERS})
        await send({"type": "http.response.body", "body": _REPLY})

    port = int(os.environ["INTAKE_PORT"])
    options: dict[str, Any] = {"access_log": False, "proxy_headers": False, "ws": "none", "lifespan": "off"}
    uvicorn.run(app, host="127.0.0.1", port=port, loop="uvloop", **options)
