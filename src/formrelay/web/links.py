"""Routes for the file and report links in payloads. A link's signature replaces a token."""

from litestar import Response, Router, get
from litestar.params import FromPath
from litestar.response import Stream

from formrelay.reports.page import REPORT_CSP
from formrelay.web.downloads import download, pdf_reply
from formrelay.web.request import RelayRequest


@get("/files/{file_id:str}")
async def linked_file(request: RelayRequest, token: FromPath[str], file_id: FromPath[str]) -> Stream:
    file, content = await request.relay.linked_content.file(token, file_id)
    return await download(content, file["name"], file["type"], file["size"])


@get("/report")
async def linked_report(request: RelayRequest, token: FromPath[str]) -> Response[str]:
    page = await request.relay.linked_content.as_page(*await request.relay.linked_content.report(token))
    return Response(page, media_type="text/html", headers={"Content-Security-Policy": REPORT_CSP})


@get("/report.pdf")
async def linked_pdf(request: RelayRequest, token: FromPath[str]) -> Response[bytes]:
    revision, _ = await request.relay.linked_content.report(token)
    return pdf_reply(await request.relay.linked_content.as_pdf(revision), revision.respondent_id, revision.number)


def link_routes() -> Router:
    return Router(
        "/links/{token:str}", route_handlers=[linked_file, linked_report, linked_pdf], include_in_schema=False
    )
