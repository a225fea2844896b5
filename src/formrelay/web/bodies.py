"""Reads request bodies within the limits. Files are streamed to the data folder."""

import hashlib
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from formrelay import exact_json
from formrelay.errors import BadContent, Unavailable, quoted
from formrelay.forms.uploads import Upload
from formrelay.limits import Limits
from formrelay.web.request import RelayRequest

_MOST_PARTS = 50_000
_LARGEST_PART_IN_MEMORY = 64 * 1024
_MOST_IN_MEMORY = 4 * 1024 * 1024


async def _chunks(request: RelayRequest, limit: str, what: str) -> AsyncIterator[bytes]:
    limits = request.relay.settings.limits
    limits.check(limit, request.content_length or 0, what)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        limits.check(limit, size, what)
        yield chunk


async def read_body(request: RelayRequest, limit: str, what: str = "The request") -> bytes:
    """`limit` names one of `Limits`."""
    return b"".join([chunk async for chunk in _chunks(request, limit, what)])


async def read_json(request: RelayRequest) -> Any:
    """A body of settings or options. None at all is an empty object."""
    body = await read_body(request, "answers_bytes")
    return exact_json.decode(body, request.relay.settings.limits) if body.strip() else {}


def is_multipart(request: RelayRequest) -> bool:
    return request.content_type[0].lower() == "multipart/form-data"


class Parts:
    """The parts of a multipart request, in order, each with the name of its field."""

    def __init__(self, limits: Limits) -> None:
        self.all: list[tuple[str, Upload]] = []
        self._limits = limits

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
        """None if it is missing or blank."""
        if not self.named(field):
            return None
        self._limits.check("answers_bytes", self.one(field).size, f"The part {quoted(field)}")
        try:
            return self.one(field).read().decode().strip() or None
        except UnicodeDecodeError:
            raise BadContent(f"The part {quoted(field)} is not UTF-8 text.") from None


class _Spool:
    """One part as it arrives: in memory while it is small, else in a scratch file."""

    def __init__(self, segment: MultipartSegment, folder: Path, room: int) -> None:
        self.segment = segment
        self.path = folder / secrets.token_hex(16)
        self.held: bytearray | None = bytearray()
        self._room = min(room, _LARGEST_PART_IN_MEMORY)
        self._hash = hashlib.sha256()
        self._size = 0

    def write(self, chunk: bytes | bytearray) -> None:
        self._hash.update(chunk)
        self._size += len(chunk)
        if self.held is not None and self._size <= self._room:
            self.held += chunk
            return
        with self.path.open("ab") as file:
            file.writelines((self.held or b"", chunk))
        self.held = None

    def upload(self) -> Upload:
        name = self.segment.filename or self.segment.name or ""
        content = self.path if self.held is None else bytes(self.held)
        return Upload(
            name, self.segment.content_type or "application/octet-stream", self._size, self._hash.hexdigest(), content
        )


@asynccontextmanager
async def read_parts(request: RelayRequest) -> AsyncIterator[Parts]:
    """The parts' scratch files last as long as the block."""
    if not is_multipart(request):
        raise BadContent("This request must be multipart/form-data, as `curl -F` sends it.")
    parts = Parts(request.relay.settings.limits)
    spools: list[_Spool] = []
    room = _MOST_IN_MEMORY
    try:
        boundary = request.content_type[1].get("boundary", "")
        with _reading_faults(), PushMultipartParser(boundary, max_segment_count=_MOST_PARTS) as parser:
            async for chunk in _chunks(request, "request_bytes", "The request"):
                for event in parser.parse(chunk) if chunk else ():
                    if isinstance(event, MultipartSegment):
                        spools.append(_Spool(event, request.relay.scratch, room))
                    elif event is not None:
                        spools[-1].write(event)
                    else:
                        room -= len(spools[-1].held or b"")
                        parts.all.append((spools[-1].segment.name or "", spools[-1].upload()))
        yield parts
    finally:
        for spool in spools:
            spool.path.unlink(missing_ok=True)


@contextmanager
def _reading_faults() -> Iterator[None]:
    try:
        yield
    except MultipartError as error:
        raise BadContent(f"The multipart request is broken: {error}.") from None
    except OSError as error:
        raise Unavailable(f"Files cannot be stored now: {error.strerror}. Try again later.") from error
