"""Fetches the records of a listing with their files, a few at a time, so that one that fails stops no other."""

import asyncio
from collections.abc import Iterator, Sequence

from msgspec import Struct

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, FormrelayError, TooLarge, quoted
from formrelay.forms.uploads import Upload
from formrelay.sources.interface import (
    Connection,
    Entry,
    Fetched,
    Missing,
    NotPermitted,
    Parsed,
    Refused,
    ToolError,
    Unobtainable,
)
from formrelay.store.files.scratch import Scratch
from formrelay.store.queries.origins import Origin

_AT_ONCE = 6


class Wanted(Struct):
    """A record that is new or has changed, on its way from the listing to the database."""

    entry: Entry
    origin: Origin
    stamp: str
    fetched: Fetched | None = None
    parsed: Parsed | None = None
    files: dict[str, Upload | None] = {}  # by URL; None where the tool has no content
    files_stamp: str | None = None  # set if all its files are stored, or about to be
    lacks_files: bool = False
    problem: str | None = None  # why a file is not stored
    refusal: FormrelayError | None = None  # why the record is not

    @property
    def may_work_later(self) -> bool:
        return isinstance(self.refusal, ToolError) and not isinstance(self.refusal, Unobtainable | NotPermitted)

    def parse(self) -> None:
        try:
            self.parsed = self.fetched.parse() if self.fetched and not self.refusal else None
        except (BadContent, TooLarge) as error:
            self.refusal = error


async def fetch_all(connection: Connection, batch: Sequence[Wanted], scratch: Scratch, *, with_files: bool) -> None:
    """Raises only if the tool as a whole has stopped answering."""

    async def work(waiting: Iterator[Wanted]) -> None:
        for wanted in waiting:
            try:
                is_known = wanted.origin.respondent_id is not None
                wanted.fetched = await connection.fetch(wanted.entry, is_known=is_known)
                if with_files:
                    await _fetch_files(connection, wanted, wanted.fetched, scratch)
            except (ToolError, TooLarge) as error:
                if type(error) is Refused:
                    raise
                await connection.form()
                wanted.refusal = error

    waiting = iter(batch)
    workers = [asyncio.create_task(work(waiting)) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


async def _fetch_files(connection: Connection, wanted: Wanted, fetched: Fetched, scratch: Scratch) -> None:
    if not fetched.files:
        return
    stamp = exact_json.digest(fetched.files_stamp)
    if stamp != wanted.origin.files_stamp:
        for file in fetched.files:
            try:
                wanted.files[file.url] = await connection.client.download(file, scratch, "request_bytes")
            except Missing:
                wanted.files[file.url], wanted.lacks_files = None, True
            except Unobtainable as error:
                wanted.problem, wanted.lacks_files = f"Its file {quoted(file.name)} was not fetched. {error}", True
    wanted.files_stamp = None if wanted.lacks_files else stamp
