"""A receiver on loopback, for trying things. It checks signatures with the library that real receivers use."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from formrelay.base.errors import BadContent, SetupError

_HOST = "127.0.0.1"


class ReceivedRequest(NamedTuple):
    method: str
    target: str  # path and query, as they came
    headers: dict[str, str]  # by their names in lower case
    body: bytes


Answer = Callable[[ReceivedRequest], Awaitable[tuple[int, str]]]
"""Gives the status and the text of the reply."""


def signature_check(secret: str) -> Callable[[ReceivedRequest], bool]:
    try:
        webhook = Webhook(secret.strip())
    except (ValueError, EmptyWebhookSecretError):
        raise BadContent("That is not a signing secret. Copy all of it, including whsec_.") from None

    def is_signed(request: ReceivedRequest) -> bool:
        content = request.target.partition("?")[2] if request.method == "GET" else request.body
        try:
            webhook.verify(content, request.headers, json_parse=False)
        except WebhookVerificationError:
            return False
        return True

    return is_signed


@asynccontextmanager
async def receiving(port: int, answer: Answer) -> AsyncIterator[str]:
    """Runs a receiver for as long as the block lasts, and yields its URL."""

    async def handle(request: web.BaseRequest) -> web.Response:
        headers = {name.decode().lower(): value.decode(errors="replace") for name, value in request.raw_headers}
        status, text = await answer(
            ReceivedRequest(request.method, request.raw_path, headers, await request.content.read())
        )
        return web.Response(status=status, text=text)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _HOST, port).start()
        except OSError as error:
            reason = os.strerror(error.errno or 0).lower()
            raise SetupError(f"Cannot listen on port {port}: {reason}. Choose another --port.") from None
        yield f"http://{_HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
