"""The API's routes for destinations."""

import re
from functools import partial
from typing import TypedDict, cast

from litestar import delete, get, patch, post
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import asdict

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.base.clock import iso, parse_moment
from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import expect_bool, expect_object, optional_text
from formrelay.delivery import backfill
from formrelay.destinations.events import EVENTS, Event
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.queries.copies import CopyCounts
from formrelay.web.api.deliveries import Attempt, Queued, shown_attempt
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.bodies import read_json
from formrelay.web.request import RelayRequest


class Destination(TypedDict):
    """The members that every destination has. `description` adds those that the types declare."""

    id: int
    form: int
    queue: int
    url: str
    type: str
    kind: str
    when: str
    created_at: str
    held_from_version: int | None  # it gets nothing of this form version until a change, even `{}`, confirms it
    in_step: int
    waiting: int
    out_of_step: int
    skipped: int
    unchecked: int
    failed: int


class NewDestination(Destination):
    secret: str


class TestAttempt(Attempt):
    delivered: bool


class Preview(Struct):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None


class Backfilled(Queued, omit_defaults=True):
    events: dict[Event, int] | None = None  # in a dry run, how many of each


class Secret(Struct):
    secret: str


def _shown(counts: dict[int, CopyCounts], destination: ShownDestination) -> Destination:
    ids = {"id": destination.id, "form": destination.form_id, "queue": destination.queue_id}
    others = {
        "when": destination.when,
        "created_at": iso(destination.created_at),
        "held_from_version": destination.held_from_version,
    }
    return cast(Destination, ids | destination.fields | others | asdict(counts[destination.id]))


async def _one(request: RelayRequest, destination: ShownDestination) -> Destination:
    return _shown(await request.relay.destinations.counts(request.caller, [destination.id]), destination)


async def _listed(request: RelayRequest, page: Page[ShownDestination]) -> Listing[Destination]:
    counts = await request.relay.destinations.counts(request.caller, [each.id for each in page.items])
    return listing(page, partial(_shown, counts))


@post("/forms/{form:str}/destinations")
async def add_destination(request: RelayRequest) -> NewDestination:
    """Add a destination. It gets what is submitted from now on. Its signing secret is shown only here."""
    added, secret = await request.relay.destinations.add(
        request.caller, request.path_text("form"), await read_json(request)
    )
    return NewDestination(**await _one(request, added), secret=secret)


@get("/forms/{form:str}/destinations")
async def list_form_destinations(
    request: RelayRequest, limit: Limit = 100, after: After = None
) -> Listing[Destination]:
    """The destinations of one form."""
    page = await request.relay.destinations.page(request.caller, Paging(limit, after), request.path_text("form"))
    return await _listed(request, page)


@get("/destinations")
async def list_destinations(
    request: RelayRequest, form: FromQuery[str | None] = None, limit: Limit = 100, after: After = None
) -> Listing[Destination]:
    """The destinations of all forms."""
    return await _listed(request, await request.relay.destinations.page(request.caller, Paging(limit, after), form))


@get("/destinations/{id:int}")
async def get_destination(request: RelayRequest, id: Id) -> Destination:
    """One destination."""
    return await _one(request, await request.relay.destinations.get(request.caller, id))


@patch("/destinations/{id:int}")
async def change_destination(request: RelayRequest, id: Id) -> Destination:
    """Change some fields. They apply to undelivered deliveries too."""
    return await _one(request, await request.relay.destinations.change(request.caller, id, await read_json(request)))


@delete("/destinations/{id:int}")
async def remove_destination(request: RelayRequest, id: Id) -> None:
    """Remove a destination, discard its undelivered deliveries and end its links."""
    await request.relay.destinations.remove(request.caller, id)


@get("/destinations/{id:int}/preview")
async def preview_destination(request: RelayRequest, id: Id) -> Preview:
    """What would be sent for the newest matching submission, or for made-up answers. It holds no secret."""
    preview = await request.relay.previews.of_destination(request.caller, id)
    body = None if preview.body is None else preview.body.decode(errors="replace")
    return Preview(preview.method, preview.url, preview.headers, body)


@post("/destinations/{id:int}/test", status_code=200)
async def test_destination(request: RelayRequest, id: Id) -> TestAttempt:
    """Send one request now, outside the queue: made-up answers, or a stored `submission`."""
    options = expect_object(await read_json(request), "The test", ("submission",))
    submission_id = optional_text(options.get("submission"), "submission")
    attempt, delivered = await request.relay.sending.test(request.caller, id, submission_id)
    return TestAttempt(**asdict(shown_attempt(attempt)), delivered=delivered)


@post("/destinations/{id:int}/backfill", status_code=200)
async def backfill_destination(request: RelayRequest, id: Id) -> Backfilled:
    """Queue the difference between the stored submissions and what the receiver has confirmed.

    With `count`, it is refused if it would queue more. An email destination needs that; `dry_run` tells the number.
    """
    options = expect_object(await read_json(request), "The backfill", ("since", "dry_run", "all", "count"))
    since = optional_text(options.get("since"), "since")
    wanted = backfill.Options(
        since=parse_moment(since, "since") if since else None,
        dry_run=expect_bool(options.get("dry_run", False), "dry_run"),
        again=expect_bool(options.get("all", False), "all"),
    )
    count = optional_text(options.get("count"), "count")
    if count is not None and not re.fullmatch("[0-9]{1,15}", count):
        raise BadContent(f"count: expected a whole number, but got {quoted(count)}.")
    queued = await request.relay.sending.backfill(request.caller, id, wanted, None if count is None else int(count))
    return Backfilled(queued.total(), {event: queued[event] for event in EVENTS} if wanted.dry_run else None)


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
    preview_destination,
    test_destination,
    backfill_destination,
    replay_destination,
    rotate_secret,
    revoke_links,
]
