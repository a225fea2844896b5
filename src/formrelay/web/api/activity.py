"""The API's route for who did what."""

from typing import get_args

from litestar import get
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.base.clock import iso
from formrelay.base.exact_json import expect_one_of
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.activity_log import Entry, Kind
from formrelay.web.api.listing import After, Limit, Listing, listing
from formrelay.web.request import RelayRequest


class ActivityEntry(Struct):
    id: int
    created_at: str
    member: str | None
    token: int | None
    token_name: str | None
    action: str
    kind: Kind
    subject_id: str
    subject: str
    detail: str


def _shown(entry: Entry) -> ActivityEntry:
    who, what = (entry.member, entry.token_id, entry.token_name), (entry.kind, entry.subject_id, entry.subject)
    return ActivityEntry(entry.id, iso(entry.created_at), *who, entry.action, *what, entry.detail)


@get("/activity")
async def list_activity(
    request: RelayRequest, kind: FromQuery[str | None] = None, limit: Limit = 100, after: After = None
) -> Listing[ActivityEntry]:
    """Who changed the set-up, and who deleted or exported submissions. `kind` narrows it to one kind of thing."""
    wanted: Kind | None = expect_one_of(kind, "kind", get_args(Kind)) if kind else None
    return listing(await request.relay.activity.page(request.caller, wanted, Paging(limit, after)), _shown)


ROUTES: list[ControllerRouterHandler] = [list_activity]
