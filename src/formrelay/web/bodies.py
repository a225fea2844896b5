"""Reads request bodies within the limits. Files are streamed to the data folder."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from formrelay.app.access import Caller
from formrelay.app.submissions.json_body import BASE64_MEMBER, FileFinder, JsonBody
from formrelay.base import exact_json
from formrelay.base.errors import BadContent, TooLarge, quoted
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.forms.uploads import Upload
from formrelay.store.files.scratch import LARGEST_IN_MEMORY, Scratch, UploadBuffer
from formrelay.store.queries.revisions import LARGE_BYTES
from formrelay.web.request import RelayRequest

_MOST_PARTS = 20_000


async def _receive(request: RelayRequest, limit: str, what: str, take: Callable[[bytes], None]) -> int:
    """Passes a request's body to `take`, and returns its size. `take` runs in a thread once it may write to disk."""
    relay, caller, announced = request.relay, request.scope.get("user"), request.content_length or 0
    limits, size = relay.settings.limits, 0
    limits.check(limit, announced, what)
    limits.check("request_bytes", announced, "The request")
    async for chunk in request.stream():
        if not chunk:
            continue
        size += len(chunk)
        if size > announced:
            limits.check(limit, size, what)
            limits.check("request_bytes", size, "The request")
        to_come = max(0, announced - size)
        if isinstance(caller, Caller):
            relay.rate_limit.admit_bytes(caller, len(chunk), to_come)
        if size > LARGEST_IN_MEMORY:
            relay.reserve.check_for_files(len(chunk) + to_come)
            await asyncio.to_thread(take, chunk)
        else:
            take(chunk)
    return size


@asynccontextmanager
async def buffered_body(request: RelayRequest, limit: str, what: str = "The request") -> AsyncIterator[Upload]:
    """Yields a request's body in a temporary file that lasts as long as the block. `limit` names one of `Limits`."""
    async with Scratch(request.relay.scratch) as scratch:
        spool = UploadBuffer(scratch)
        await _receive(request, limit, what, spool.write)
        yield spool.finish("", None)


async def read_body(request: RelayRequest, limit: str, what: str = "The request") -> bytes:
    """Reads a request's whole body, without holding it in memory while a slow client sends it."""
    async with buffered_body(request, limit, what) as body:
        return body.content if isinstance(body.content, bytes) else await asyncio.to_thread(body.read)


async def read_json(request: RelayRequest) -> Any:
    """Reads a JSON body of settings or options. An empty body gives an empty object."""
    body, limits = await read_body(request, "answers_bytes"), request.relay.settings.limits
    if len(body) > LARGE_BYTES:
        return await run_in_thread(lambda: exact_json.decode(body, limits))
    return exact_json.decode(body, limits) if body.strip() else {}


@asynccontextmanager
async def json_with_files(request: RelayRequest, opening: re.Pattern[bytes]) -> AsyncIterator[JsonBody]:
    """Yields a JSON body with its files, which last as long as the block. `opening` says where the files begin."""
    limits = request.relay.settings.limits
    async with Scratch(request.relay.scratch) as scratch:
        spool, finder = UploadBuffer(scratch), FileFinder(opening, limits)

        def take(chunk: bytes) -> None:
            finder.feed(chunk)
            spool.write(chunk)

        await _receive(request, "request_bytes", "The request", take)
        yield JsonBody(spool.finish("original", "application/json"), opening, scratch, limits)


def is_multipart(request: RelayRequest) -> bool:
    return request.content_type[0].lower() == "multipart/form-data"


class Parts:
    """The parts of a multipart request, in order, each with the name of its field."""

    def __init__(self, limits: Limits, scratch: Scratch) -> None:
        self.all: list[tuple[str, Upload]] = []
        self.size = 0
        self._limits = limits
        self._scratch = scratch
        self._names_bytes = 0

    def take(self, event: MultipartSegment | bytes | bytearray | None) -> None:
        """Handles the multipart parser's events: a part's headers, pieces of its content, and None at its end."""
        if isinstance(event, MultipartSegment):
            self._begin(event)
        elif event is None:
            self.all.append((self._field, self._spool.finish(self._name, self._type)))
        else:
            self._spool.write(event)

    def _begin(self, head: MultipartSegment) -> None:
        if len(self.all) >= _MOST_PARTS:
            raise TooLarge(f"The request is over the limit of {_MOST_PARTS:,} parts.")
        self._field, self._type = head.name or "", head.content_type or "application/octet-stream"
        self._name, self._spool = head.filename or self._field, UploadBuffer(self._scratch)
        self._names_bytes += len(self._field) + len(self._name) + len(self._type)
        self._limits.check("answers_bytes", self._names_bytes - LARGEST_IN_MEMORY, "The size of the parts' names")

    def as_json(self, part: Upload, opening: re.Pattern[bytes] = BASE64_MEMBER) -> JsonBody:
        return JsonBody(part, opening, self._scratch, self._limits)

    def named(self, field: str) -> list[Upload]:
        return [upload for name, upload in self.all if name == field]

    def other_than(self, field: str) -> list[Upload]:
        return [upload for name, upload in self.all if name != field]

    def one(self, field: str) -> Upload:
        found = self.named(field)
        if len(found) != 1:
            raise BadContent(f"The request needs one part called {quoted(field)}, but has {len(found)}.")
        return found[0]

    def text(self, field: str) -> str | None:
        """Gives the text of the named part, or None if the part is missing or blank."""
        return self._decoded(field, self.one(field)) or None if self.named(field) else None

    def texts(self, field: str) -> list[str]:
        """Gives the texts of all parts with this name that are not blank."""
        return [text for part in self.named(field) if (text := self._decoded(field, part))]

    def is_on(self, field: str) -> bool:
        text = (self.text(field) or "false").lower()
        if text not in ("true", "1", "false", "0"):
            raise BadContent(f"The part {quoted(field)} must be true or false, but is {quoted(text)}.")
        return text in ("true", "1")

    def _decoded(self, field: str, part: Upload) -> str:
        self._limits.check("answers_bytes", part.size, f"The part {quoted(field)}")
        try:
            return part.read().decode().strip()
        except UnicodeDecodeError:
            raise BadContent(f"The part {quoted(field)} is not UTF-8 text.") from None


@asynccontextmanager
async def read_parts(request: RelayRequest) -> AsyncIterator[Parts]:
    """Yields the parts of a multipart request. Their temporary files last as long as the block."""
    if not is_multipart(request):
        raise BadContent("This request must be multipart/form-data, as `curl -F` sends it.")
    async with Scratch(request.relay.scratch) as scratch:
        parts = Parts(request.relay.settings.limits, scratch)

        def take(chunk: bytes) -> None:
            for event in parser.parse(chunk):
                parts.take(event)

        try:
            with PushMultipartParser(request.content_type[1].get("boundary", "")) as parser:
                parts.size = await _receive(request, "request_bytes", "The request", take)
        except MultipartError as error:
            raise BadContent(f"The multipart request is broken: {error}.") from None
        yield parts
