"""What viewers and editors get of the things that hold a URL: its host, and nothing that is made from the rest."""

from typing import Any

from msgspec.structs import fields, replace

from formrelay.alerts.recipients import alert_without_urls, attempt_without_urls
from formrelay.app.destinations.configuration import ShownDestination
from formrelay.app.sources.configuration import ShownSource
from formrelay.app.status.overview import IntakeStatus, QueueStatus
from formrelay.destinations.hosts import only_host
from formrelay.store.engine.pages import Page
from formrelay.store.queries.activity import DescribedDelivery
from formrelay.store.queries.alerts import Alert
from formrelay.store.queries.attempts import Attempt
from formrelay.store.queries.deliveries import ListedDelivery
from formrelay.store.queries.queues import QueueSummary
from formrelay.store.queries.sources import Source

# Free text can be a template, a path, another URL or a key, so only settings of these shapes are shown.
_HARMLESS_SHAPES = ("switch", "number", "numbers", "choice", "choices", "questions")


def without_urls(value: Any) -> Any:
    """The result of an operation, for a caller who is no admin. A result of an unknown type is refused."""
    match value:
        case None | ListedDelivery():
            return value
        case list() | tuple():
            return type(value)(map(without_urls, value))
        case Page():
            return Page(without_urls(value.items), value.next)
        case Attempt():
            return attempt_without_urls(value)
        case Alert():
            return alert_without_urls(value)
        case QueueSummary():
            return replace(value, url=only_host(value.url))
        case DescribedDelivery():
            return replace(value, url=only_host(value.url), last_attempt=without_urls(value.last_attempt))
        case QueueStatus():
            return replace(
                value,
                needing_attention=without_urls(value.needing_attention),
                causes={queue_id: without_urls(cause) for queue_id, cause in value.causes.items()},
                longest_waiting=without_urls(value.longest_waiting),
            )
        case Source():
            return replace(value, settings=replace(value.settings, url=only_host(value.settings.url)))
        case ShownSource():
            return replace(value, source=without_urls(value.source))
        case IntakeStatus():
            return replace(value, sources=without_urls(value.sources))
        case ShownDestination():
            return _destination(value)
    raise TypeError(f"It is not known where {type(value).__name__} holds URLs.")


def _destination(destination: ShownDestination) -> ShownDestination:
    settings, url = destination.settings, only_host(destination.settings.url)
    shown = {name for name, field in destination.type.fields.items() if field.shape in _HARMLESS_SHAPES}
    shown |= {"name", "kind", "type"}
    hidden: dict[str, Any] = {
        each.name: "…" if isinstance(value, str) else {} if isinstance(value, dict) else each.default
        for each in fields(settings)
        if each.name not in shown and (value := getattr(settings, each.name))
    }
    document = {
        name: value if name in shown else "…"
        for name, value in destination.fields.items()
        if name in shown or isinstance(value, str)
    }
    return replace(
        destination, settings=replace(settings, **hidden | {"url": url}), fields=document | {"url": url, "auth": None}
    )
