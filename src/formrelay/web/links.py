"""Routes for the file and report links in payloads. A link's signature replaces a token."""

from litestar import Response, Router, get
from litestar.params import FromPath
from litestar.response import Stream

from formrelay.forms.answers import Revision
from formrelay.web.downloads import download, page_reply, pdf_reply
from formrelay.web.request import RelayRequest


@get("/files/{file_id:str}")
async def linked_file(request: RelayRequest, token: FromPath[str], file_id: FromPath[str]) -> Stream:
    file, content = await request.relay.linked_content.file(token, file_id)
    return await download(content, file["name"], file["type"], file["size"])


@get("/report")
async def linked_report(request: RelayRequest, token: FromPath[str]) -> Stream:
    linked = request.relay.linked_content
    return page_reply(await request.relay.reports.page(await linked.owner_id(token), lambda: linked.report(token)))


@get("/report.pdf")
async def linked_pdf(request: RelayRequest, token: FromPath[str]) -> Response[bytes]:
    linked = request.relay.linked_content

    async def read() -> Revision:
        return (await linked.report(token))[0]

    return pdf_reply(*await request.relay.reports.pdf(await linked.owner_id(token), read))


def link_routes() -> Router:
    return Router(
        "/links/{token:str}", route_handlers=[linked_file, linked_report, linked_pdf], include_in_schema=False
    )
