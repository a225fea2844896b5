"""The sender: an HTTP POST of the payload."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from email.utils import parsedate_to_datetime

from msgspec.structs import replace

from formrelay.base.clock import HOUR, SECOND
from formrelay.base.packed import Packed, pack
from formrelay.destinations.interface import Message, Preview, Resources, Session
from formrelay.destinations.retries import RETRY_FOR_A_DAY, Result
from formrelay.destinations.settings import PayloadSettings
from formrelay.destinations.urls import wire_url
from formrelay.destinations.webhooks import WebhookSecrets, WebhookType, request_headers, result_of, shown_headers
from formrelay.net.outcomes import Outcome
from formrelay.net.request import HttpRequest
from formrelay.payloads.sender import payload_pieces

_Message = Message[PayloadSettings, WebhookSecrets]

_RETRIED_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_LONGEST_RETRY_AFTER = 6 * HOUR
_signing = ThreadPoolExecutor(1, "formrelay-signing")  # for large bodies, apart from the threads that uploads use


class Sender(WebhookType[PayloadSettings]):
    name = "sender"
    title = "Sender"
    summary = "Sends the answers in an HTTP POST."
    schedule = RETRY_FOR_A_DAY
    success = "a 2xx reply"
    also_accepts = ("attach_files", "rename")
    settings_struct = PayloadSettings

    def check(self, settings: PayloadSettings, secrets: WebhookSecrets) -> None:
        super().check(settings, secrets)
        settings.payload.check()

    def describe(self, settings: PayloadSettings) -> str:
        return settings.payload.describe()

    def preview(self, message: _Message, resources: Resources) -> Preview:
        body = b"".join(_pieces(message, resources))
        request = _request(message, body, resources)
        headers = shown_headers(request.headers, message.secrets)
        return Preview(request.method, request.url, headers, body, message.settings.format)

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[PayloadSettings, WebhookSecrets]):
    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        return [await self._post(message) for message in messages]

    async def _post(self, message: _Message) -> Result:
        body = await pack(_pieces(message, self.resources), slow=message.large or message.settings.data == "full")
        if body.is_small:
            request = _request(message, b"".join(body), self.resources)
        else:
            request = await asyncio.get_running_loop().run_in_executor(
                _signing, _request, message, body, self.resources
            )
        return _result(await self.resources.network.http.send(request), self.resources.clock.now())


def _pieces(message: _Message, resources: Resources) -> Iterator[bytes]:
    return payload_pieces(message.revision, message.event, message.settings.payload, message.links, resources.limits)


def _request(message: _Message, body: bytes | Packed, resources: Resources) -> HttpRequest:
    settings, payload = message.settings, message.settings.payload
    headers = request_headers(message, body, resources.clock.now())
    if "content-type" not in map(str.lower, message.secrets.headers):
        headers["Content-Type"] = payload.content_type
    return HttpRequest(
        "POST", wire_url(TYPE.queue_url(settings.url), message.revision), headers, body, settings.timeout
    )


def _result(outcome: Outcome, now: int) -> Result:
    status = outcome.status
    if status is None:
        return Result.of("permanent" if outcome.forbidden else "retry", outcome)
    if status not in _RETRIED_STATUSES:
        return Result.of("delivered" if 200 <= status < 300 else "permanent", outcome)
    asked = _asked_wait(outcome.retry_after, now) if outcome.retry_after and status in (429, 503) else 0
    return replace(result_of("retry", outcome), least_wait=asked, server_error=status == 500)


def _asked_wait(retry_after: str, now: int) -> int:
    text = retry_after.strip()
    try:
        if text.isascii() and text.isdigit():
            wait = float(text) * SECOND
        else:
            moment = parsedate_to_datetime(text)
            wait = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND - now
    except (ValueError, OverflowError):
        return 0
    return round(min(wait, _LONGEST_RETRY_AFTER))


TYPE = Sender()
