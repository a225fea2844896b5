"""API routes that read submissions, with their revisions, payloads, files and reports."""

import asyncio
from functools import partial
from typing import Annotated, Any

from litestar import Response, get
from litestar.params import FromPath, FromQuery, QueryParameter
from litestar.response import Stream
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.app.submissions.search import Wanted
from formrelay.base import exact_json
from formrelay.base.clock import iso, optional_iso
from formrelay.base.threads import run_in_thread
from formrelay.forms.answers import Revision
from formrelay.forms.label import render_label
from formrelay.forms.period import read_period
from formrelay.payloads.options import read_payload_options
from formrelay.payloads.simple import simple_answers
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.queries.activity_log import Origin, SourceLabel, TokenLabel
from formrelay.web.api.authentication import READ
from formrelay.web.api.listing import After, Limit, Listing, OptionalNumber, listing
from formrelay.web.downloads import download, export_reply, packed_reply, pdf_reply
from formrelay.web.request import RelayRequest

Since = Annotated[str | None, QueryParameter(description="Only those submitted from this ISO 8601 date or time.")]
Until = Annotated[str | None, QueryParameter(description="Only those submitted before this ISO 8601 date or time.")]


class MadeBy(Struct):
    """Who made a revision: a member in the console, a token, a source, or the server itself."""

    member: str | None
    token: TokenLabel | None
    source: SourceLabel | None
    server: bool


class Submission(Struct):
    id: str
    respondent_id: int
    revision: int
    key: str | None
    completed: bool
    submitted_at: str
    by: str | None
    form: int
    form_version: int
    label: str
    modified_at: str | None
    modified_by: str | None
    comment: str | None
    token: TokenLabel | None  # that the submission came through
    made_by: MadeBy
    answers: dict[str, Any]


class OtherFile(Struct):
    name: str
    type: str | None
    size: int | None
    url: str


def _shown(request: RelayRequest, origins: dict[tuple[int, int], Origin], revision: Revision) -> Submission:
    origin = origins[revision.respondent_id, revision.number]
    return Submission(
        id=revision.submission_id,
        respondent_id=revision.respondent_id,
        revision=revision.number,
        key=revision.key,
        completed=revision.completed,
        submitted_at=iso(revision.submitted_at),
        by=revision.by,
        form=revision.form_id,
        form_version=revision.form_version,
        label=render_label(revision),
        modified_at=optional_iso(revision.modified_at),
        modified_by=revision.modified_by,
        comment=revision.comment,
        token=origin.submitted_through,
        made_by=MadeBy(origin.member, origin.token, origin.source, origin.server),
        answers=simple_answers(revision.form, revision.answers, request.relay.submissions.links(revision)),
    )


def _exact(content: Any) -> Response[Any]:
    """Builds a JSON reply in which the numbers among the answers keep their spelling."""
    return Response(exact_json.encode(content), media_type="application/json")


async def _listed(request: RelayRequest, page: Page[Revision]) -> Response[Listing[Submission]]:
    origins = await request.relay.activity.origins(page.items)
    return await run_in_thread(lambda: _exact(listing(page, partial(_shown, request, origins))))


@get("/forms/{form:str}/submissions", scopes=READ)
async def list_submissions(
    request: RelayRequest, since: Since = None, until: Until = None, limit: Limit = 100, after: After = None
) -> Response[Listing[Submission]]:
    """The newest revision of each submission to a form."""
    form, period = request.path_text("form"), read_period(since, until)
    return await _listed(
        request, await request.relay.submissions.page(request.caller, form, Paging(limit, after), period)
    )


@get("/forms/{form:str}/export", scopes=READ, media_type="application/octet-stream")
async def export_submissions(
    request: RelayRequest,
    format: Annotated[str, QueryParameter(description="xlsx, zip (the workbook and the files) or csv.")] = "xlsx",
    when: Annotated[str, QueryParameter(description="Only those that match this condition.")] = "",
    since: Since = None,
    until: Until = None,
) -> Stream:
    """A form's submissions as one file."""
    wanted = Wanted(condition=when.rstrip(), period=read_period(since, until))
    return await export_reply(
        await request.relay.exports.start(request.caller, request.path_text("form"), wanted, format)
    )


@get("/submissions/{id:str}", scopes=READ)
async def get_submission(
    request: RelayRequest, id: FromPath[str], revision: OptionalNumber = None
) -> Response[Submission]:
    """One revision of a submission; by default the newest."""
    shown = await request.relay.submissions.get(request.caller, id, revision)
    origins = await request.relay.activity.origins([shown])
    return await asyncio.to_thread(lambda: _exact(_shown(request, origins, shown)))


@get("/submissions/{id:str}/revisions", scopes=READ)
async def list_revisions(
    request: RelayRequest, id: FromPath[str], limit: Limit = 100, after: After = None
) -> Response[Listing[Submission]]:
    """A submission's history: each revision, with who made it, when and why."""
    return await _listed(request, await request.relay.submissions.history(request.caller, id, Paging(limit, after)))


@get("/submissions/{id:str}/payload", scopes=READ)
async def get_payload(
    request: RelayRequest,
    id: FromPath[str],
    format: FromQuery[str | None] = None,
    shape: Annotated[str | None, QueryParameter(name="data")] = None,
    version: FromQuery[str | None] = None,
    rbr_link: FromQuery[bool] = False,
    revision: OptionalNumber = None,
) -> Stream:
    """A submission as a sender would get it."""
    submissions = request.relay.submissions
    options = read_payload_options({"format": format, "data": shape, "version": version, "rbr_link": rbr_link})
    payload = await submissions.payload(await submissions.get(request.caller, id, revision), options)
    return packed_reply(payload, options.content_type)


@get("/submissions/{id:str}/original", scopes=READ)
async def get_original(request: RelayRequest, id: FromPath[str], revision: OptionalNumber = None) -> Stream:
    """The original record that a field tool sent."""
    shown = await request.relay.submissions.get(request.caller, id, revision)
    content_type, content = await request.relay.submissions.original(shown)
    return await download(content, f"{id}.{content_type.partition('/')[2]}", content_type, None)


@get("/submissions/{id:str}/original/files", scopes=READ)
async def list_other_files(request: RelayRequest, id: FromPath[str]) -> Listing[OtherFile]:
    """The files that came with a field tool's record but are not answers, such as an audit log."""
    submissions = request.relay.submissions
    newest = await submissions.get(request.caller, id)
    links, files = submissions.links(newest), await submissions.unnamed_files(newest)
    return Listing(
        [OtherFile(file["name"], file["type"], file["size"], links.file(file["id"])) for file in files], None
    )


@get("/submissions/{id:str}/report.pdf", scopes=READ, media_type="application/pdf")
async def get_report(request: RelayRequest, id: FromPath[str], revision: OptionalNumber = None) -> Response[bytes]:
    """The report by respondent."""
    read = partial(request.relay.submissions.get, request.caller, id, revision)
    return pdf_reply(*await request.relay.reports.pdf(request.caller.owner_id, read))


ROUTES: list[ControllerRouterHandler] = [
    list_submissions,
    export_submissions,
    get_submission,
    list_revisions,
    get_payload,
    get_original,
    list_other_files,
    get_report,
]
