"""Makes the report by respondent. Anyone with a link can ask for one, so owners take turns, within limits."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from formrelay.base.errors import NotFound, Unavailable
from formrelay.base.fair_semaphore import FairSemaphore
from formrelay.base.packed import Packed, pack
from formrelay.base.settings import Settings
from formrelay.base.threads import run_in_thread
from formrelay.forms.answers import Revision, files_in
from formrelay.payloads.links import Links
from formrelay.reports.content import attachment
from formrelay.reports.page import page_pieces
from formrelay.reports.pdf_process import make_pdf
from formrelay.store.files.scratch import Scratch
from formrelay.store.opening import Store

_AT_ONCE = 2


class Reports:
    """A revision is read only when its turn has come, so that waiting takes no memory and a deletion is noticed."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._limits = settings.limits
        self._font_dirs = settings.font_dir
        self._pages = FairSemaphore(_AT_ONCE, "reports")
        self._pdfs = FairSemaphore(_AT_ONCE, "PDFs")

    async def page(self, owner_id: int, read: Callable[[], Awaitable[tuple[Revision, Links]]]) -> Packed:
        async with self._pages.take(owner_id):
            revision, links = await read()
            pieces = await run_in_thread(lambda: page_pieces(revision, links.file))
            return await pack(self._limits.checked("payload_bytes", pieces, "The report"))

    async def pdf(self, owner_id: int, read: Callable[[], Awaitable[Revision]]) -> tuple[bytes, Revision]:
        async with self._pdfs.take(owner_id), Scratch(self._store.scratch) as scratch:
            revision = await read()
            try:
                folder = scratch.new_folder()
                for file_id in await asyncio.to_thread(_photo_ids, revision):
                    with suppress(NotFound):  # the report lists it by name
                        await self._copy(file_id, folder / file_id)
                return await make_pdf(revision, folder, self._font_dirs, self._limits), revision
            except OSError as error:
                raise Unavailable(f"A PDF cannot be made now: {error.strerror}. Try again later.") from error

    async def pdf_of(self, owner_id: int, revision: Revision) -> bytes:
        """The PDF of a revision that has been read already."""

        async def read() -> Revision:
            return revision

        return (await self.pdf(owner_id, read))[0]

    async def _copy(self, file_id: str, path: Path) -> None:
        with path.open("wb") as copy:
            async for chunk in self._store.files.read(file_id):
                await asyncio.to_thread(copy.write, chunk)


def _photo_ids(revision: Revision) -> set[str]:
    return {file["id"] for file in files_in(revision.form, revision.answers) if attachment(file).photo}
