"""Console routes that search, filter, page and export a form's submissions."""

import re

from litestar import get
from litestar.response import Stream
from litestar.types import ControllerRouterHandler

from formrelay.app.submissions.search import Wanted
from formrelay.base.errors import BadContent
from formrelay.web.console.pages import PAGE_SIZE, Html, query_number, render
from formrelay.web.downloads import download
from formrelay.web.request import RelayRequest

_POSITION = re.compile(r"at position ([0-9]+)")


def _wanted(request: RelayRequest) -> Wanted:
    return Wanted(request.query_params.get("q", "").strip(), request.query_params.get("when", "").rstrip())


@get("/forms/{form:str}/submissions")
async def list_submissions(request: RelayRequest) -> Html:
    relay, caller, name, wanted = request.relay, request.caller, request.path_text("form"), _wanted(request)
    newest = await relay.forms.get(caller, name)
    shown = {"form": newest.stored, "definition": newest.form, "wanted": wanted, "page_size": PAGE_SIZE}
    try:
        found = await relay.search.submissions(caller, name, wanted, query_number(request, "after"), PAGE_SIZE)
    except BadContent as error:
        position = _POSITION.search(str(error))
        at = int(position[1]) - 1 if position else None
        return render(request, "submissions/list.html", 422, found=None, fault=str(error), fault_at=at, **shown)
    total = await relay.search.count(caller, name) if wanted == Wanted() else None
    looked_at = (query_number(request, "looked") or 0) + found.looked_at
    shown |= {"found": found, "total": total, "looked_at": looked_at, "fault": ""}
    return render(request, "submissions/list.html", 200, **shown)


@get("/forms/{form:str}/submissions.csv")
async def export_submissions(request: RelayRequest) -> Stream:
    relay, name = request.relay, request.path_text("form")
    key = (await relay.forms.get(request.caller, name)).stored.key
    return await download(relay.search.export(request.caller, name, _wanted(request)), f"{key}.csv", "text/csv", None)


ROUTES: list[ControllerRouterHandler] = [list_submissions, export_submissions]
