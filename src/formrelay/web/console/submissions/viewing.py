"""Console routes that show one submission with its history and deliveries, download it, and delete it."""

from collections.abc import Callable
from itertools import pairwise
from urllib.parse import urlsplit

from litestar import Response, get, post
from litestar.params import FromPath
from litestar.response import Stream
from litestar.types import ControllerRouterHandler
from msgspec.structs import replace

from formrelay.base.errors import NotFound
from formrelay.base.threads import run_in_thread
from formrelay.forms.answers import Revision
from formrelay.payloads.links import SignedLinks
from formrelay.payloads.options import read_payload_options
from formrelay.reports.changes import changes
from formrelay.reports.content import attachment, build_report
from formrelay.reports.summary import short_label
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.deliveries import DeliveryFilter
from formrelay.web.console.guards import member_of
from formrelay.web.console.pages import Html, ask_first, paging_of, query_number, redirect, render_in_thread
from formrelay.web.downloads import download, packed_reply, page_reply, pdf_reply
from formrelay.web.request import RelayRequest

_REVISIONS_AT_ONCE = 10


def file_addresses(request: RelayRequest, revision: Revision) -> Callable[[int, str], str]:
    """Returns a function that gives the path of a revision's file. The host is left out: a browser may use another."""
    return lambda number, file_id: (
        urlsplit(request.relay.submissions.links(replace(revision, number=number)).file(file_id)).path
    )


async def _chosen(request: RelayRequest, submission_id: str) -> Revision:
    return await request.relay.submissions.get(request.caller, submission_id, query_number(request, "revision"))


async def _has_original(request: RelayRequest, revision: Revision) -> bool:
    try:
        return bool(await request.relay.submissions.original(revision))
    except NotFound:
        return False


@get("/submissions/{submission_id:str}")
async def show_submission(request: RelayRequest, submission_id: FromPath[str]) -> Html:
    relay, caller = request.relay, request.caller
    newest, revision = await relay.submissions.get(caller, submission_id), await _chosen(request, submission_id)
    # One more than is listed, to compare the oldest with.
    earlier = Paging(_REVISIONS_AT_ONCE + 1, revision.number + 1, newest_first=True)
    history = (await relay.submissions.history(caller, submission_id, earlier)).items
    deliveries = await relay.deliveries.page(
        caller, DeliveryFilter(submission_id=newest.submission_id), paging_of(request)
    )
    destinations = await relay.destinations.page(caller, Paging(1000), str(newest.form_id))
    return await render_in_thread(
        request,
        "submissions/show.html",
        form=(await relay.forms.get(caller, str(newest.form_id))).stored,
        revision=revision,
        newest=newest.number,
        label=await run_in_thread(lambda: short_label(revision)),
        report=await run_in_thread(lambda: build_report(revision)),
        edits=await run_in_thread(
            lambda: [(after, before.number, changes(before, after)) for after, before in pairwise(history)]
        ),
        oldest=history[-1],
        origins=await relay.activity.origins(history),
        deliveries=deliveries,
        destinations={each.id: each.settings for each in destinations.items},
        has_original=await _has_original(request, revision),
        other_files=[attachment(file) for file in await relay.submissions.unnamed_files(revision)],
        file_address=file_addresses(request, revision),
    )


@get("/submissions/{submission_id:str}/report")
async def show_report(request: RelayRequest, submission_id: FromPath[str]) -> Stream:
    async def read() -> tuple[Revision, SignedLinks]:
        revision = await _chosen(request, submission_id)
        return revision, request.relay.submissions.links(revision)

    return page_reply(await request.relay.reports.page(request.caller.owner_id, read))


@get("/submissions/{submission_id:str}/report.pdf")
async def show_pdf(request: RelayRequest, submission_id: FromPath[str]) -> Response[bytes]:
    return pdf_reply(*await request.relay.reports.pdf(request.caller.owner_id, lambda: _chosen(request, submission_id)))


@get("/submissions/{submission_id:str}/payload")
async def show_payload(request: RelayRequest, submission_id: FromPath[str]) -> Stream:
    """Shows a submission's payload. XML is sent as plain text, so that the browser does not interpret it."""
    options = read_payload_options({name: request.query_params.get(name) or None for name in ("format", "data")})
    payload = await request.relay.submissions.payload(await _chosen(request, submission_id), options)
    return packed_reply(payload, "application/json" if "json" in options.content_type else "text/plain")


@get("/submissions/{submission_id:str}/original")
async def download_original(request: RelayRequest, submission_id: FromPath[str]) -> Stream:
    revision = await _chosen(request, submission_id)
    content_type, content = await request.relay.submissions.original(revision)
    name = f"submission-{revision.respondent_id}.{content_type.partition('/')[2]}"
    return await download(content, name, content_type, None)


@post("/submissions/{submission_id:str}/delete")
async def delete_submission(request: RelayRequest, submission_id: FromPath[str]) -> Html:
    newest = await request.relay.submissions.get(request.caller, submission_id)
    if question := ask_first(
        request,
        f"Delete submission {newest.respondent_id}?",
        "Its answers, files and history are erased permanently, and its links stop working. "
        "Destinations that have it and take deletions are told to drop their copy.",
        button="Delete it",
        back=f"/submissions/{newest.submission_id}",
    ):
        return question
    await request.relay.editing.delete(request.caller, submission_id, member_of(request).email)
    return redirect(request, f"/forms/{newest.form_id}/submissions", f"Submission {newest.respondent_id} is deleted.")


ROUTES: list[ControllerRouterHandler] = [
    show_submission,
    show_report,
    show_pdf,
    show_payload,
    download_original,
    delete_submission,
]
