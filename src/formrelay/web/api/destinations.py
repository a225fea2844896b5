"""Destinations."""

from typing import Literal

from litestar import delete, get, patch, post
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import asdict

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.base.clock import iso, parse_moment
from formrelay.base.exact_json import expect_bool, expect_object, optional_text
from formrelay.destinations.events import Event
from formrelay.destinations.settings import Kind
from formrelay.store.engine.pages import Paging
from formrelay.web.api.deliveries import Attempt, Queued, shown_attempt
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.bodies import read_json
from formrelay.web.request import RelayRequest


class Destination(Struct):
    """A password, a bearer token and the values of headers are shown as null."""

    id: int
    form: int
    queue: int
    url: str
    kind: Kind
    when: str
    events: tuple[Event, ...]
    format: Literal["json", "xml"]
    data: Literal["compact", "full", "simple"]
    version: Literal[1, 2, "latest"]
    rbr_link: bool
    only: tuple[str, ...] | None
    auth: dict[str, str | None] | None
    headers: dict[str, None]
    timeout: float
    retry: tuple[float, ...] | None
    rate: float | None
    attach_files: bool
    rename: bool
    created_at: str


class NewDestination(Destination):
    secret: str


class Secret(Struct):
    secret: str


def _shown(destination: ShownDestination) -> Destination:
    settings = asdict(destination.settings)
    payload = asdict(settings.pop("payload"))
    auth: dict[str, str | None] | None = {"bearer": None} if destination.has_bearer else None
    if destination.username is not None:
        auth = {"username": destination.username, "password": None}
    return Destination(
        id=destination.id,
        form=destination.form_id,
        queue=destination.queue_id,
        when=destination.when,
        auth=auth,
        headers=dict.fromkeys(destination.header_names),
        created_at=iso(destination.created_at),
        **settings,
        **payload,
    )


@post("/forms/{form:str}/destinations")
async def add_destination(request: RelayRequest) -> NewDestination:
    """Add a destination. It gets what is submitted from now on. Its signing secret is shown only here."""
    added, secret = await request.relay.destinations.add(
        request.caller, request.path_text("form"), await read_json(request)
    )
    return NewDestination(**asdict(_shown(added)), secret=secret)


@get("/forms/{form:str}/destinations")
async def list_form_destinations(
    request: RelayRequest, limit: Limit = 100, after: After = None
) -> Listing[Destination]:
    """The destinations of one form."""
    page = await request.relay.destinations.page(request.caller, Paging(limit, after), request.path_text("form"))
    return listing(page, _shown)


@get("/destinations")
async def list_destinations(
    request: RelayRequest, form: FromQuery[str | None] = None, limit: Limit = 100, after: After = None
) -> Listing[Destination]:
    """The destinations of all forms."""
    return listing(await request.relay.destinations.page(request.caller, Paging(limit, after), form), _shown)


@get("/destinations/{id:int}")
async def get_destination(request: RelayRequest, id: Id) -> Destination:
    """One destination."""
    return _shown(await request.relay.destinations.get(request.caller, id))


@patch("/destinations/{id:int}")
async def change_destination(request: RelayRequest, id: Id) -> Destination:
    """Change some fields. All but `when` and `events` apply to undelivered deliveries too."""
    return _shown(await request.relay.destinations.change(request.caller, id, await read_json(request)))


@delete("/destinations/{id:int}")
async def remove_destination(request: RelayRequest, id: Id) -> None:
    """Remove a destination, discard its undelivered deliveries and end its links."""
    await request.relay.destinations.remove(request.caller, id)


@post("/destinations/{id:int}/test", status_code=200)
async def test_destination(request: RelayRequest, id: Id) -> Attempt:
    """Send one request now, outside the queue: made-up answers, or a stored `submission`."""
    options = expect_object(await read_json(request), "The test", ("submission",))
    submission_id = optional_text(options.get("submission"), "submission")
    return shown_attempt(await request.relay.sending.test(request.caller, id, submission_id))


@post("/destinations/{id:int}/backfill", status_code=200)
async def backfill_destination(request: RelayRequest, id: Id) -> Queued:
    """Queue the difference between the stored submissions and what the destination was sent."""
    options = expect_object(await read_json(request), "The backfill", ("since", "dry_run", "all"))
    since = optional_text(options.get("since"), "since")
    queued = await request.relay.sending.backfill(
        request.caller,
        id,
        since=parse_moment(since, "since") if since else None,
        dry_run=expect_bool(options.get("dry_run", False), "dry_run"),
        again=expect_bool(options.get("all", False), "all"),
    )
    return Queued(queued)


@post("/destinations/{id:int}/replay", status_code=200)
async def replay_destination(request: RelayRequest, id: Id) -> Queued:
    """Replay the destination's failed deliveries, oldest first."""
    return Queued(await request.relay.deliveries.replay_destination(request.caller, id))


@post("/destinations/{id:int}/rotate-secret", status_code=200)
async def rotate_secret(request: RelayRequest, id: Id) -> Secret:
    """Make a new signing secret. The old one signs beside it for 24 hours."""
    return Secret(await request.relay.destinations.rotate_secret(request.caller, id))


@post("/destinations/{id:int}/revoke-links", status_code=204)
async def revoke_links(request: RelayRequest, id: Id) -> None:
    """End every link to a file or report that the destination has been sent."""
    await request.relay.destinations.revoke_links(request.caller, id)


ROUTES: list[ControllerRouterHandler] = [
    add_destination,
    list_form_destinations,
    list_destinations,
    get_destination,
    change_destination,
    remove_destination,
    test_destination,
    backfill_destination,
    replay_destination,
    rotate_secret,
    revoke_links,
]
