"""API routes for imports: many records in one request, and the list of stored Kobo records."""

from typing import Literal, cast, get_args

from litestar import get, post
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.submissions.batches import MOST_RECORDS, Item, Kind, Outcome
from formrelay.app.submissions.json_body import BASE64_MEMBER, DATA_URL
from formrelay.base.errors import BadContent, TooOften, quoted
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.kobo_records import KoboRecord
from formrelay.web.api.authentication import READ, SUBMIT
from formrelay.web.api.listing import After, Limit, Listing, listing
from formrelay.web.bodies import Parts, read_parts
from formrelay.web.problems import describe
from formrelay.web.request import RelayRequest

_KINDS = get_args(Kind)
_LONGEST_ORIGIN = 1000


class WouldGet(Struct):
    destination: int
    event: str


class RecordResult(Struct, omit_defaults=True):
    result: Literal["new", "changed", "known", "refused", "fits"]
    id: str | None = None
    respondent_id: int | None = None
    revision: int | None = None
    status: int | None = None  # of a refusal: what a request of its own would have got
    detail: str | None = None
    deliveries: list[WouldGet] | None = None


class BatchResult(Struct):
    items: list[RecordResult]


@post("/forms/{form:str}/submissions/batch", scopes=SUBMIT, status_code=200)
async def submit_batch(
    request: RelayRequest, dry_run: FromQuery[bool] = False, check: FromQuery[bool] = False
) -> BatchResult:
    """Store up to 200 records in order. Each is accepted or refused by itself.

    The request is multipart. A record is a part called `submission`, `row`, `instance`, `kobo` or `surveyjs`, and the
    `file` parts after it are its files. A `row` is a submission that may hold undeclared answers and values that do not
    fit, and files as `{"name", "url"}`. A text in an `origin` part after a record makes it known if it is sent again.
    `items` has a result for each record that was taken: if there are fewer, send the rest again. `dry_run` stores
    nothing and tells the deliveries. `check` only says whether each record `fits` the form.
    """
    batches, caller, form = request.relay.batches, request.caller, request.path_text("form")
    request.relay.rate_limit.admit(caller)
    async with read_parts(request) as parts, request.relay.rate_limit.slot(caller, parts.size):
        take = batches.check if check else batches.dry_run if dry_run else batches.submit
        outcomes = await take(caller, form, _admitted(request, _items(parts)))
    return BatchResult([_shown(request, outcome, dry_run) for outcome in outcomes])


def _items(parts: Parts) -> list[Item]:
    items: list[Item] = []
    for name, upload in parts.all:
        if name in _KINDS:
            opening = DATA_URL if name == "surveyjs" else BASE64_MEMBER
            items.append(Item(cast(Kind, name), upload, [], parts.as_json(upload, opening)))
        elif name == "file" and items:
            items[-1].files.append(upload)
        elif name == "origin" and items:
            if upload.size > _LONGEST_ORIGIN:
                raise BadContent(f'The part "origin" is over the limit of {_LONGEST_ORIGIN:,} bytes.')
            items[-1] = replace(items[-1], origin=upload.digest if upload.size else None)
        else:
            raise BadContent(
                f"The part {quoted(name)} does not belong here. Call each record {' or '.join(_KINDS)}, "
                'and put its files after it, as parts called "file".'
            )
    return items


def _admitted(request: RelayRequest, items: list[Item]) -> list[Item]:
    """Gives the items that the rate and size limits admit; the first was counted before the body was read.

    Memory holds no more than two of the largest submissions.
    """
    room = 2 * request.relay.settings.limits.answers_bytes - sum(item.body.size for item in items[:1])
    for count in range(1, min(len(items), MOST_RECORDS)):
        if (room := room - items[count].body.size) < 0:
            return items[:count]
        try:
            request.relay.rate_limit.admit(request.caller)
        except TooOften:
            return items[:count]
    return items[:MOST_RECORDS]


def _shown(request: RelayRequest, outcome: Outcome, dry_run: bool) -> RecordResult:
    if outcome.refusal:
        problem = describe(request, outcome.refusal)
        return RecordResult("refused", status=problem.status, detail=problem.detail)
    if (receipt := outcome.receipt) is None:
        return RecordResult("fits")
    if dry_run:
        return RecordResult(receipt.result, deliveries=[WouldGet(*each) for each in outcome.deliveries])
    return RecordResult(receipt.result, receipt.id, receipt.respondent_id, receipt.revision)


@get("/forms/{form:str}/kobo-records", scopes=READ)
async def list_kobo_records(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[KoboRecord]:
    """The submissions that came from Kobo, including deleted ones, each with its last known state."""
    page = await request.relay.batches.kobo_records(request.caller, request.path_text("form"), Paging(limit, after))
    return listing(page, lambda record: record)


ROUTES: list[ControllerRouterHandler] = [submit_batch, list_kobo_records]
