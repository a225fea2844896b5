"""The baselines' HTTP intake, on the same libraries as formrelay's."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from litestar import Litestar, Request, post
from litestar.params import FromPath


def serve(accept: Callable[[str, bytes], Awaitable[None]]) -> None:
    """Serves HTTP, and calls `accept` with each submission's path at the receiver and its body."""

    @post("/api/forms/{form:str}/submissions")
    async def submit(request: Request[Any, Any, Any], form: FromPath[str]) -> dict[str, bool]:
        await accept(f"/{form}", await request.body())
        return {"accepted": True}

    app = Litestar([submit], openapi_config=None, logging_config=None)
    port = int(os.environ["INTAKE_PORT"])
    uvicorn.run(app, host="127.0.0.1", port=port, loop="uvloop", access_log=False, proxy_headers=False, ws="none")
