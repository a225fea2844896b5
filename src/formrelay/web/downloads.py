"""Serves what users uploaded, always as a download and never as content of this origin."""

import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from litestar import Response
from litestar.background_tasks import BackgroundTask
from litestar.response import Stream

from formrelay.app.submissions.exports import Export
from formrelay.base.packed import Packed
from formrelay.forms.answers import Revision
from formrelay.reports.page import REPORT_CSP

_PLAIN_TYPE = re.compile(r"[a-z0-9][a-z0-9.+-]{0,126}/[a-z0-9][a-z0-9.+-]{0,126}", re.IGNORECASE)
_ACTIVE_TYPE = re.compile(r"script|css", re.IGNORECASE)  # a page could load these in spite of the disposition
_INERT = "default-src 'none'; sandbox"


def _disposition(kind: str, name: str) -> str:
    name = name[-200:]
    return f"{kind}; filename=\"{re.sub(r'[^A-Za-z0-9 ._-]', '_', name)}\"; filename*=UTF-8''{quote(name, safe='')}"


async def download(content: AsyncIterator[bytes], name: str, content_type: str | None, size: int | None) -> Stream:
    # Read before the reply begins, so that a file that is gone gives an error and not an empty download.
    first = await anext(content, b"")

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in content:
            yield chunk

    if not content_type or not _PLAIN_TYPE.fullmatch(content_type) or _ACTIVE_TYPE.search(content_type):
        content_type = "application/octet-stream"
    headers = {
        "content-type": content_type,
        "Content-Disposition": _disposition("attachment", name),
        "Content-Security-Policy": _INERT,
    }
    if size is not None:
        headers["content-length"] = str(size)
    return Stream(whole(), media_type=content_type, headers=headers)


async def export_reply(export: Export) -> Stream:
    reply = await download(export.content, export.name, export.media_type, export.size)
    reply.background = BackgroundTask(export.close)  # it also runs when the client has gone
    return reply


def packed_reply(content: Packed, media_type: str, headers: dict[str, str] | None = None) -> Stream:
    return Stream(
        aiter(content), media_type=media_type, headers={"content-length": str(len(content)), **(headers or {})}
    )


def page_reply(report: Packed) -> Stream:
    return packed_reply(report, "text/html", {"Content-Security-Policy": REPORT_CSP})


def pdf_reply(content: bytes, revision: Revision) -> Response[bytes]:
    disposition = _disposition("inline", f"report-{revision.respondent_id}-r{revision.number}.pdf")
    return Response(content, media_type="application/pdf", headers={"Content-Disposition": disposition})
