"""The API's routes for queues and their alerts."""

from functools import partial

from litestar import get, post
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.alerts.texts import full_text
from formrelay.base.clock import iso, optional_iso
from formrelay.store.engine.pages import Paging
from formrelay.store.queries import alerts
from formrelay.store.queries.queues import QueueState, QueueSummary
from formrelay.web.api.deliveries import Queued
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.request import RelayRequest


class Queue(Struct):
    id: int
    url: str
    state: QueueState
    pending: int
    failed: int
    next_attempt_at: str | None


class Discarded(Struct):
    discarded: int


class Alert(Struct):
    id: int
    kind: alerts.AlertKind
    queue: int | None
    form: int | None  # for the kinds that are not about a queue
    text: str
    created_at: str
    emailed_at: str | None


def _queue(request: RelayRequest, queue: QueueSummary) -> Queue:
    state = queue.state(request.relay.clock.now())
    next_attempt_at = optional_iso(queue.next_attempt_at) if state == "waiting" else None
    return Queue(queue.id, queue.url, state, queue.pending, queue.failed, next_attempt_at)


def _alert(request: RelayRequest, alert: alerts.Alert) -> Alert:
    text = full_text(alert, request.relay.public_url)
    return Alert(
        alert.id, alert.kind, alert.queue_id, alert.form_id, text, iso(alert.created_at), optional_iso(alert.emailed_at)
    )


@get("/queues")
async def list_queues(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Queue]:
    """One queue for each URL that a destination has."""
    return listing(await request.relay.queues.page(request.caller, Paging(limit, after)), partial(_queue, request))


@get("/queues/{id:int}")
async def get_queue(request: RelayRequest, id: Id) -> Queue:
    """One queue."""
    return _queue(request, await request.relay.queues.get(request.caller, id))


@post("/queues/{id:int}/retry", status_code=204)
async def retry_queue(request: RelayRequest, id: Id) -> None:
    """Make the next attempt now. A held queue is resumed."""
    await request.relay.queues.retry(request.caller, id)


@post("/queues/{id:int}/pause", status_code=204)
async def pause_queue(request: RelayRequest, id: Id) -> None:
    """Send nothing more until it is resumed. Deliveries keep joining it."""
    await request.relay.queues.pause(request.caller, id)


@post("/queues/{id:int}/resume", status_code=204)
async def resume_queue(request: RelayRequest, id: Id) -> None:
    """End a pause or a hold, and start at once with a fresh schedule."""
    await request.relay.queues.resume(request.caller, id)


@post("/queues/{id:int}/replay", status_code=200)
async def replay_queue(request: RelayRequest, id: Id) -> Queued:
    """Replay the queue's failed deliveries, oldest first."""
    return Queued(await request.relay.deliveries.replay_queue(request.caller, id))


@post("/queues/{id:int}/catch-up", status_code=200)
async def catch_up_queue(request: RelayRequest, id: Id) -> Queued:
    """Put the failed deliveries back ahead of those that wait, end a hold or a pause, and try now."""
    return Queued(await request.relay.deliveries.catch_up(request.caller, id))


@post("/queues/{id:int}/discard-failed", status_code=200)
async def discard_failed(request: RelayRequest, id: Id) -> Discarded:
    """Drop the queue's failed deliveries."""
    return Discarded(await request.relay.queues.discard_failed(request.caller, id))


@get("/alerts")
async def list_alerts(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Alert]:
    """What the owner has been told about their queues, sources and forms."""
    return listing(await request.relay.queues.alerts(request.caller, Paging(limit, after)), partial(_alert, request))


@get("/alerts/{id:int}")
async def get_alert(request: RelayRequest, id: Id) -> Alert:
    """One alert."""
    return _alert(request, await request.relay.queues.alert(request.caller, id))


ROUTES: list[ControllerRouterHandler] = [
    list_queues,
    get_queue,
    retry_queue,
    pause_queue,
    resume_queue,
    replay_queue,
    catch_up_queue,
    discard_failed,
    list_alerts,
    get_alert,
]
