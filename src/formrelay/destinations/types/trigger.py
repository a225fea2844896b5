"""The trigger: an HTTP GET that says which submission changed. The receiver then reads it from the API."""

from collections.abc import Sequence

from formrelay.base.clock import MINUTE
from formrelay.destinations.interface import Message, Preview, Resources, Session
from formrelay.destinations.retries import Result, RetrySchedule
from formrelay.destinations.settings import Settings
from formrelay.destinations.urls import wire_url
from formrelay.destinations.webhooks import WebhookSecrets, WebhookType, request_headers, result_of, send, shown_headers
from formrelay.net.request import HttpRequest
from formrelay.payloads.trigger import trigger_query


class TriggerSettings(Settings, frozen=True, kw_only=True):
    only: None = None  # a trigger sends no answers, so it has none to leave out


_Message = Message[TriggerSettings, WebhookSecrets]


class Trigger(WebhookType[TriggerSettings]):
    name = kind = "trigger"
    title = "Trigger"
    summary = (
        "Only says that something happened, in an HTTP GET. "
        "The receiver must answer with exactly 200, and fetches the answers itself."
    )
    schedule = RetrySchedule(tuple(minutes * MINUTE for minutes in (1, 5, 20, 60, 240)), "hold")
    success = "200"
    also_accepts = ("format", "data", "version", "rbr_link", "only", "attach_files", "rename")
    settings_struct = TriggerSettings

    def preview(self, message: _Message, resources: Resources) -> Preview:
        request = _request(message, resources)
        return Preview(request.method, request.url, shown_headers(request.headers, message.secrets))

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[TriggerSettings, WebhookSecrets]):
    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        outcomes = [await send(_request(each, self.resources), each, self.resources) for each in messages]
        return [result_of("delivered" if outcome.status == 200 else "retry", outcome) for outcome in outcomes]


def _request(message: _Message, resources: Resources) -> HttpRequest:
    address, _, own_query = wire_url(TYPE.queue_url(message.settings.url), message.revision).partition("?")
    query = "&".join(filter(None, (own_query, trigger_query(message.revision, message.event))))
    headers = request_headers(message, query.encode(), resources.clock.now())
    return HttpRequest("GET", f"{address}?{query}", headers, None, message.settings.timeout)


TYPE = Trigger()
