"""The sender: an HTTP request that carries the payload, or a body made from a template."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from email.utils import parsedate_to_datetime

from msgspec.structs import replace

from formrelay.base.clock import HOUR, SECOND
from formrelay.base.errors import BadContent
from formrelay.base.packed import Packed, pack
from formrelay.destinations import templating, webhooks
from formrelay.destinations.events import EVENTS, Event
from formrelay.destinations.interface import Message, Preview, Resources, Session
from formrelay.destinations.retries import RETRY_FOR_A_DAY, Result
from formrelay.destinations.types.sender.settings import (
    Plan,
    SenderSettings,
    check_own_urls,
    plan_for,
    read_templated_url,
)
from formrelay.destinations.types.sender.starting_points import STARTING_POINTS
from formrelay.destinations.urls import TypedUrl, wire_url
from formrelay.destinations.webhooks import WebhookSecrets, WebhookType, request_headers, result_of, shown_headers
from formrelay.net.outcomes import Outcome
from formrelay.net.request import HttpRequest
from formrelay.payloads.sender import payload_pieces
from formrelay.payloads.templates import Template

_Message = Message[SenderSettings, WebhookSecrets]

_CONTENT_TYPES = {
    "json": "application/json",
    "xml": "application/xml",
    "form": "application/x-www-form-urlencoded",
    "text": "text/plain; charset=utf-8",
}
_RETRIED_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_LONGEST_RETRY_AFTER = 6 * HOUR
_signing = ThreadPoolExecutor(1, "formrelay-signing")  # for large bodies, apart from the threads that uploads use


class Sender(WebhookType[SenderSettings]):
    name = "sender"
    title = "Sender"
    summary = "Sends the answers in an HTTP request: as formrelay's payload, or as you write them in a template."
    schedule = RETRY_FOR_A_DAY
    success = "a 2xx reply"
    also_accepts = ("attach_files", "rename")
    starting_points = STARTING_POINTS
    settings_struct = SenderSettings

    def read_url(self, text: str) -> TypedUrl:
        return read_templated_url(text)

    def check(self, settings: SenderSettings, secrets: WebhookSecrets) -> None:
        super().check(settings, secrets)
        check_own_urls(settings)
        if not self.events(settings):
            raise BadContent('events: with a template, deletions are sent only if "on_deleted" says how.')
        if any(plan_for(settings, event).has_payload for event in self.events(settings)):
            if settings.format not in ("json", "xml"):
                raise BadContent(f'format: "{settings.format}" needs a "body". The payload is JSON or XML.')
            settings.payload.check()

    def events(self, settings: SenderSettings) -> tuple[Event, ...]:
        if settings.body is None or any(settings.overrides("deleted")):
            return settings.events
        return tuple(event for event in settings.events if event != "deleted")

    def is_notification(self, settings: SenderSettings) -> bool:
        if settings.body is None and settings.on_modified_body is None:
            return False
        plans = (plan_for(settings, event) for event in settings.events if event != "deleted")
        return any(plan.method == "POST" and plan.body for plan in plans)

    def can_tell_late(self, settings: SenderSettings) -> bool:
        """Only the payload is sure to carry the revision."""
        return all(plan_for(settings, event).has_payload for event in self.events(settings))

    def templates(self, settings: SenderSettings) -> Sequence[Template]:
        """Those of every event that is sent or has settings of its own, and always the URL and body themselves."""
        events = (
            each
            for each in EVENTS
            if each == "created" or each in self.events(settings) or any(settings.overrides(each))
        )
        parts = (part for event in events for part in plan_for(settings, event))
        return list(dict.fromkeys(part for part in parts if isinstance(part, Template)))

    def describe(self, settings: SenderSettings) -> str:
        if settings.body:
            return f"{settings.method} of a template"
        return settings.payload.describe() if plan_for(settings, "created").has_payload else settings.method

    def preview(self, message: _Message, resources: Resources) -> Preview:
        plan = plan_for(message.settings, message.event)
        url, body = _filled(plan, message)
        if plan.has_payload:
            body = b"".join(_pieces(message, resources))
        headers = shown_headers(_request(plan, url, body, message, resources).headers, message.secrets)
        layout = message.settings.payload.format if plan.has_payload else "text"  # a template is shown as it is sent
        return Preview(plan.method, url, headers, body, layout)

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[SenderSettings, WebhookSecrets]):
    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        return [await self._attempt(message) for message in messages]

    async def _attempt(self, message: _Message) -> Result:
        request = await self._build(message)
        outcome = await webhooks.send(request, message, self.resources)
        return _result(outcome, request.method, self.resources.clock.now())

    async def _build(self, message: _Message) -> HttpRequest:
        plan = plan_for(message.settings, message.event)
        if plan.body or isinstance(plan.url, Template):
            url, body = await templating.in_turn(
                message.owner_id, message.destination_id, lambda: _filled(plan, message)
            )
        else:
            url, body = _filled(plan, message)
        if not plan.has_payload:
            return _request(plan, url, body, message, self.resources)
        payload = await pack(_pieces(message, self.resources), slow=message.large or message.settings.data == "full")
        if payload.is_small:
            return _request(plan, url, b"".join(payload), message, self.resources)
        return await asyncio.get_running_loop().run_in_executor(
            _signing, _request, plan, url, payload, message, self.resources
        )


def _filled(plan: Plan, message: _Message) -> tuple[str, bytes | None]:
    """The URL, and the body if it is a template's. It blocks if there is a template."""
    if isinstance(plan.url, Template):
        url = templating.joined(templating.fill(plan.url, message))
    else:
        url = wire_url(plan.url, message.revision)
    return url, templating.joined(templating.fill(plan.body, message)).encode() if plan.body else None


def _pieces(message: _Message, resources: Resources) -> Iterator[bytes]:
    return payload_pieces(message.revision, message.event, message.settings.payload, message.links, resources.limits)


def _request(plan: Plan, url: str, body: bytes | Packed | None, message: _Message, resources: Resources) -> HttpRequest:
    headers = request_headers(message, b"" if body is None else body, resources.clock.now())
    if body is not None and "content-type" not in map(str.lower, message.secrets.headers):
        headers["Content-Type"] = _CONTENT_TYPES[message.settings.format]
    return HttpRequest(plan.method, url, headers, body, message.settings.timeout)


def _result(outcome: Outcome, method: str, now: int) -> Result:
    status = outcome.status
    if status is None:
        return Result.of("permanent" if outcome.forbidden else "retry", outcome)
    if status not in _RETRIED_STATUSES:
        is_gone = method == "DELETE" and status in (404, 410)
        return Result.of("delivered" if 200 <= status < 300 or is_gone else "permanent", outcome)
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
