"""Console routes that search, filter, page and export a form's submissions."""

import re

from litestar import get
from litestar.response import Stream
from litestar.types import ControllerRouterHandler

from formrelay.app.submissions.search import Counted, Wanted
from formrelay.base.errors import BadContent
from formrelay.forms.period import read_period
from formrelay.web.console.pages import PAGE_SIZE, Html, query_number, render
from formrelay.web.downloads import export_reply
from formrelay.web.request import RelayRequest

_POSITION = re.compile(r"at position ([0-9]+)")
_COUNTED_AT_ONCE = 2000  # among more submissions, the page's script counts the matches, so that the page does not wait


def _wanted(request: RelayRequest) -> Wanted:
    query = request.query_params
    period = read_period(query.get("since"), query.get("until"))
    return Wanted(query.get("q", "").strip(), query.get("when", "").rstrip(), period)


@get("/forms/{form:str}/submissions")
async def list_submissions(request: RelayRequest) -> Html:
    search, caller, name, wanted = request.relay.search, request.caller, request.path_text("form"), _wanted(request)
    newest = await request.relay.forms.get(caller, name)
    shown = {"form": newest.stored, "definition": newest.form, "wanted": wanted, "page_size": PAGE_SIZE}
    try:
        found = await search.submissions(caller, name, wanted, query_number(request, "after"), PAGE_SIZE)
    except BadContent as error:
        position = _POSITION.search(str(error))
        at = int(position[1]) - 1 if position else None
        return render(request, "submissions/list.html", 422, found=None, fault=str(error), fault_at=at, **shown)
    matched = (query_number(request, "matched") or 0) + len(found.rows)
    counted = Counted(matched, found.stopped_at.respondent_id if found.stopped_at else None)
    if not (wanted.words or wanted.condition):
        counted = Counted(await search.count(caller, name, wanted.period), None)
    elif (
        (after := counted.continue_after)
        and len(found.rows) == PAGE_SIZE
        and await search.count(caller, name, wanted.period) <= _COUNTED_AT_ONCE
    ):
        rest = await search.count_matches(caller, name, wanted, after)
        counted = Counted(matched + rest.matches, rest.continue_after)
    looked_at = (query_number(request, "looked") or 0) + found.looked_at
    shown |= {"found": found, "counted": counted, "matched": matched, "looked_at": looked_at, "fault": ""}
    return render(request, "submissions/list.html", 200, **shown)


@get("/forms/{form:str}/submissions/count")
async def count_matches(request: RelayRequest) -> Counted:
    name, after = request.path_text("form"), query_number(request, "after") or 0
    return await request.relay.search.count_matches(request.caller, name, _wanted(request), after)


@get("/forms/{form:str}/export")
async def export_submissions(request: RelayRequest) -> Stream:
    name, file_format = request.path_text("form"), request.query_params.get("format", "xlsx")
    return await export_reply(await request.relay.exports.start(request.caller, name, _wanted(request), file_format))


ROUTES: list[ControllerRouterHandler] = [list_submissions, count_matches, export_submissions]
