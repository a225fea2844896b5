"""Exports a form's submissions as xlsx, zip or CSV, a short step at a time.

No download that breaks off can pass for a whole one: xlsx and zip files end with their table of contents, and the size
of a CSV file is told first. Temporary files are in the data folder and have no name, so even a crash leaves none.
"""

import asyncio
import io
import tempfile
import time
import zipfile
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import IO, Any, TypeVar

import msgspec
from msgspec import Struct

from formrelay.app.access import Caller, find_form
from formrelay.app.activity import record
from formrelay.app.submissions.reading import Submissions
from formrelay.app.submissions.search import Filter, Wanted
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict, NotFound, Unavailable
from formrelay.base.exact_json import expect_one_of
from formrelay.base.fair_semaphore import FairSemaphore
from formrelay.base.limits import Limits
from formrelay.forms.answers import Revision, files_in
from formrelay.forms.model import Form
from formrelay.payloads.folder import lay_out, safe_name
from formrelay.payloads.options import read_payload_options
from formrelay.reports import xlsx
from formrelay.reports.csv_export import BYTE_ORDER_MARK, CsvExport, SparseRow
from formrelay.reports.workbook_export import WorkbookExport
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms, scans

MEDIA_TYPES = {"xlsx": xlsx.MEDIA_TYPE, "zip": "application/zip", "csv": "text/csv"}

_T = TypeVar("_T")
_STEP_SECONDS = 0.02
_CHUNK_BYTES = 256 * 1024
_read_row = msgspec.json.Decoder(SparseRow).decode
# All exports share one thread, so however many there are, they leave the other threads and most of the time to others.
_thread = ThreadPoolExecutor(1, "formrelay-export")


class Export(Struct, frozen=True):
    name: str
    media_type: str
    size: int | None
    content: AsyncIterator[bytes]
    close: Callable[[], None]  # call it if `content` may not have been read to its end


class _Pipe(io.RawIOBase):
    """Holds what an archive has written until it is sent."""

    def __init__(self) -> None:
        self.held = bytearray()

    def write(self, data: Any) -> int:
        self.held += data
        return len(data)

    def take(self) -> bytes:
        taken = bytes(self.held)
        self.held.clear()
        return taken


class Exports:
    def __init__(self, store: Store, submissions: Submissions, clock: Clock, limits: Limits) -> None:
        self.store = store
        self.links = submissions.links
        self.limits = limits
        self._clock = clock
        self.steps = FairSemaphore(1, "exports")

    async def start(self, caller: Caller, form_name: str, wanted: Wanted, file_format: str) -> Export:
        expect_one_of(file_format, "format", MEDIA_TYPES)

        def read(tx: Transaction) -> _Job:
            stored = find_form(tx, caller, form_name)
            versions = [forms.definition(tx, stored.id, number) for number in range(1, stored.version + 1)]
            return _Job(self, caller, Filter.of(tx, stored, wanted, self.limits), versions, safe_name(stored.key))

        def note(tx: Transaction) -> None:
            form = find_form(tx, caller, form_name)
            which = "all" if wanted == Wanted() else "a selection"  # its words and its condition can be answers
            record(
                tx,
                caller,
                self._clock.now(),
                "exported",
                "submission",
                form.id,
                form.name,
                f"{which}, as {file_format}",
            )

        job = await self.store.database.read(read, slow=True)
        try:
            await self.store.database.write(caller.owner_id, note)  # first, so that no export goes unrecorded
            size, content = await job.csv() if file_format == "csv" else (None, job.archive(file_format))
        except BaseException:
            job.close()
            raise
        return Export(f"{job.name}.{file_format}", MEDIA_TYPES[file_format], size, job.closing(content), job.close)


class _Job:
    """One export. Only the exports' thread touches its files."""

    def __init__(self, exports: Exports, caller: Caller, criteria: Filter, versions: list[Form], name: str) -> None:
        self.name = name
        self._exports = exports
        self._caller = caller
        self._criteria = criteria
        self._versions = versions
        self._opened = ExitStack()
        self._member = ExitStack()  # the file that is being added to a zip file
        self._pipe: Any = _Pipe()

    def close(self) -> None:
        _thread.submit(self._member.close)
        _thread.submit(self._opened.close)

    async def closing(self, content: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in content:
                yield chunk
        finally:
            self.close()

    async def csv(self) -> tuple[int, AsyncIterator[bytes]]:
        """The header depends on every row, so the rows wait in one temporary file, and their lines in another."""
        table = await self._step(lambda: CsvExport(self._versions[-1]))
        rows, whole = await self._step(self._temporary), await self._step(self._temporary)
        async for _ in self._scan(lambda each: rows.write(msgspec.json.encode(table.row(each)) + b"\n"), "newest"):
            pass
        await self._step(lambda: (whole.write(BYTE_ORDER_MARK + table.header()), rows.seek(0)))
        while await self._step(lambda: whole.write(table.lines(map(_read_row, rows.readlines(_CHUNK_BYTES))))):
            pass
        await self._step(rows.close)
        return whole.tell(), self._chunks(whole)

    async def archive(self, file_format: str) -> AsyncIterator[bytes]:
        async for _ in self._write_zip() if file_format == "zip" else self._write_workbook(self._pipe):
            if self._pipe.held:
                yield self._pipe.take()
        yield self._pipe.take()

    async def _write_workbook(self, out: IO[bytes]) -> AsyncIterator[list[Revision]]:
        """Write the workbook. After each step it yields the submissions that were added."""
        workbook = await self._step(
            lambda: self._opened.enter_context(closing(WorkbookExport(self._versions, out, self._temporary())))
        )
        async for added in self._scan(lambda each: workbook.add(each, self._exports.links(each)), "oldest"):
            yield added
        rest = workbook.finish()
        while await self._step(partial(_advance, rest)):
            yield []

    async def _write_zip(self) -> AsyncIterator[None]:
        archive = await self._step(lambda: self._opened.enter_context(zipfile.ZipFile(self._pipe, "w")))
        workbook, options, missing = await self._step(self._temporary), read_payload_options({}), []
        async for added in self._write_workbook(workbook):
            for revision in (each for each in added if any("id" in file for file in files_in(each.form, each.answers))):
                folder, links = f"{revision.form_id}-{revision.respondent_id}", self._exports.links(revision)
                layout = await self._step(partial(lay_out, revision, "created", options, links, self._exports.limits))
                for name, file in layout.files.items():
                    content = self._exports.store.files.read(file["id"])
                    try:
                        first = await anext(content, b"")
                    except NotFound:
                        missing.append(f"{folder}/{name}\n")
                        continue
                    async for _ in self._add_member(archive, f"{folder}/{name}", file["size"] or 0, content, first):
                        yield
                await self._step(partial(_add_text, archive, f"{folder}/{layout.payload_name}", layout.payload))
            yield
        async for _ in self._add_member(archive, f"{self.name}.xlsx", workbook.tell(), self._chunks(workbook), b""):
            yield
        if missing:
            await self._step(partial(_add_text, archive, "missing-files.txt", map(str.encode, missing)))
        await self._step(archive.close)

    async def _add_member(
        self, archive: zipfile.ZipFile, name: str, size: int, content: AsyncIterator[bytes], chunk: bytes
    ) -> AsyncIterator[None]:
        """Add a file that starts with `chunk`, and continues with `content`."""
        member = await self._step(lambda: self._member.enter_context(archive.open(_entry(name, size), "w")))
        await self._step(partial(member.write, chunk))
        async for chunk in content:
            await self._step(partial(member.write, chunk))
            yield
        await self._step(self._member.close)

    async def _scan(self, add: Callable[[Revision], object], first: scans.First) -> AsyncIterator[list[Revision]]:
        """Call `add` for each matching submission. Each step has a transaction of its own, and yields what it added."""

        def step(after: int | None, tx: Transaction) -> tuple[list[Revision], int | None]:
            criteria, added, deadline = self._criteria, [], time.perf_counter() + _STEP_SECONDS
            find_form(tx, self._caller, str(criteria.form_id))  # a removed form must not look like the end
            for row in scans.by_time(tx, criteria.form_id, criteria.period, after, first):
                if row.form_version > criteria.version and row.number > 1:
                    raise Conflict("The form got a new version during the export. Export it again.")
                if row.form_version <= criteria.version and (revision := criteria.match(tx, row)):
                    add(revision)
                    added.append(revision)
                if time.perf_counter() > deadline:
                    return added, row.respondent_id
            return added, None

        read, after = self._exports.store.database.read_blocking, None
        while True:
            added, after = await self._step(partial(read, partial(step, after)))
            yield added
            if after is None:
                return

    async def _chunks(self, file: IO[bytes]) -> AsyncIterator[bytes]:
        await self._step(partial(file.seek, 0))
        while chunk := await self._step(partial(file.read, _CHUNK_BYTES)):
            yield chunk

    def _temporary(self) -> IO[bytes]:
        return self._opened.enter_context(tempfile.TemporaryFile(dir=self._exports.store.scratch))

    async def _step(self, work: Callable[[], _T]) -> _T:
        try:
            async with self._exports.steps.take(self._caller.owner_id):
                return await asyncio.get_running_loop().run_in_executor(_thread, work)
        except OSError as error:
            raise Unavailable(f"The export cannot be made now: {error.strerror}. Try again later.") from error


def _advance(work: Iterator[None]) -> bool:
    """Do one step's worth of work. Returns whether there is more."""
    deadline = time.perf_counter() + _STEP_SECONDS
    return any(time.perf_counter() > deadline for _ in work)


def _entry(name: str, size: int = 0) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name, time.gmtime()[:6])
    entry.file_size = size  # it decides whether the entry needs the extensions for large files
    return entry


def _add_text(archive: zipfile.ZipFile, name: str, pieces: Iterator[bytes]) -> None:
    archive.writestr(_entry(name), b"".join(pieces), zipfile.ZIP_DEFLATED)
