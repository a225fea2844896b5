"""The API's routes for deliveries."""

from typing import Annotated, get_args

from litestar import Response, get, post
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import asdict

from formrelay.base.clock import iso, optional_iso
from formrelay.base.exact_json import expect_one_of
from formrelay.destinations.events import Event
from formrelay.store.engine.pages import Paging
from formrelay.store.queries import attempts
from formrelay.store.queries.deliveries import DeliveryFilter, DeliveryState, ListedDelivery
from formrelay.web.api.listing import After, Limit, Listing, OptionalNumber, listing
from formrelay.web.request import RelayRequest

_STATES = get_args(DeliveryState)
State = Annotated[str | None, QueryParameter(name="state", description=f"One of {', '.join(_STATES)}.")]


class Attempt(Struct):
    started_at: str
    finished_at: str
    status: int | None
    error: str | None
    response: str | None


class Delivery(Struct):
    id: str
    state: DeliveryState
    event: Event
    submission: str
    revision: int
    destination: int
    queue: int
    next_attempt_at: str | None
    created_at: str


class DeliveryWithAttempts(Delivery):
    attempts: list[Attempt]


class Queued(Struct):
    queued: int


def shown_attempt(attempt: attempts.Attempt) -> Attempt:
    return Attempt(iso(attempt.started_at), iso(attempt.finished_at), attempt.status, attempt.error, attempt.response)


def _shown(delivery: ListedDelivery) -> Delivery:
    return Delivery(
        id=delivery.id,
        state=delivery.state,
        event=delivery.event,
        submission=delivery.submission_id,
        revision=delivery.revision,
        destination=delivery.destination_id,
        queue=delivery.queue_id,
        next_attempt_at=optional_iso(delivery.next_attempt_at),
        created_at=iso(delivery.created_at),
    )


@get("/deliveries")
async def list_deliveries(
    request: RelayRequest,
    wanted_state: State = None,
    destination: OptionalNumber = None,
    queue: OptionalNumber = None,
    submission: FromQuery[str | None] = None,
    limit: Limit = 100,
    after: After = None,
) -> Listing[Delivery]:
    """Deliveries. Those in the state `failed` are the error queue."""
    state = expect_one_of(wanted_state, "state", _STATES) if wanted_state else None
    wanted = DeliveryFilter(state, destination, queue, submission and submission.lower())
    return listing(await request.relay.deliveries.page(request.caller, wanted, Paging(limit, after)), _shown)


@get("/deliveries/{id:str}")
async def get_delivery(request: RelayRequest, id: FromPath[str]) -> DeliveryWithAttempts:
    """One delivery, with each attempt."""
    delivery, tried = await request.relay.deliveries.get(request.caller, id)
    return DeliveryWithAttempts(**asdict(_shown(delivery)), attempts=[shown_attempt(attempt) for attempt in tried])


@post("/deliveries/{id:str}/replay", status_code=204)
async def replay_delivery(request: RelayRequest, id: FromPath[str]) -> Response[None]:
    """Send it again, or if that would be old data, the submission's newest state.

    The header `Location` names the delivery that was queued. It is absent if the destination does not take the event.
    """
    queued = await request.relay.deliveries.replay(request.caller, id)
    return Response(None, status_code=204, headers={"Location": f"/api/deliveries/{queued}"} if queued else {})


@post("/deliveries/{id:str}/discard", status_code=204)
async def discard_delivery(request: RelayRequest, id: FromPath[str]) -> None:
    """Drop a pending or failed delivery."""
    await request.relay.deliveries.discard(request.caller, id)


ROUTES: list[ControllerRouterHandler] = [list_deliveries, get_delivery, replay_delivery, discard_delivery]
