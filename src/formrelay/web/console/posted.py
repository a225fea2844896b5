"""What a browser posted, and the proof that one of the console's own pages made it do so."""

import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple
from urllib.parse import parse_qsl

import msgspec

from formrelay.base.errors import BadContent, Forbidden, TooLarge
from formrelay.base.keys import digest
from formrelay.base.threads import run_in_thread
from formrelay.forms.uploads import Upload
from formrelay.web.bodies import Parts, is_multipart, read_body, read_parts
from formrelay.web.console.cookies import read_cookie
from formrelay.web.request import RelayRequest

_MOST_FIELDS = 50_000
_SMALL_BYTES = 32 * 1024


class Fields:
    """A plain form's fields, in order."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self.pairs = pairs

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def exact(self, name: str) -> str:
        return next((value for key, value in self.pairs if key == name), "")

    def text(self, name: str) -> str:
        return self.exact(name).strip()

    def without_token(self) -> list[tuple[str, str]]:
        return [(name, value) for name, value in self.pairs if name != "csrf"]


class Posted(NamedTuple):
    page: str  # which showing of a page it came from
    digest: str  # of its values and files


@asynccontextmanager
async def read_posted(request: RelayRequest) -> AsyncIterator[Posted | None]:
    """Reads a POST for `fields_of` or `posted_parts`, and checks its token.

    Yields None for an upload that cannot be read. `posted_parts` raises its error, so that the route can show its form.
    """
    if not (request.route_handler.opt.get("uploads") and is_multipart(request)):
        fields = await read_fields(request)
        request.state["parts"] = BadContent("This request must be multipart/form-data.")
        yield _posted(request, fields.text("csrf"), fields.without_token())
        return
    async with AsyncExitStack() as files:
        try:
            parts = request.state["parts"] = await files.enter_async_context(read_parts(request))
        except (BadContent, TooLarge) as error:
            request.state["parts"], posted = error, None
        else:
            values = [(name, part.name, part.digest) for name, part in parts.all if name != "csrf"]
            posted = _posted(request, parts.text("csrf") or "", values)
        yield posted


def _posted(request: RelayRequest, token: str, values: object) -> Posted:
    proof, _, page = token.partition(".")
    if not hmac.compare_digest(proof.encode(), session_mac(request, "csrf").encode()):
        raise Forbidden("That page is from an earlier sign-in, so this was refused. Reload it and try again.")
    return Posted(page, hashlib.sha256(msgspec.json.encode(values)).hexdigest())


async def read_fields(request: RelayRequest) -> Fields:
    body = await read_body(request, "answers_bytes")
    if len(body) > _SMALL_BYTES and "owner" not in request.state:
        raise TooLarge(f"An email and a password must together be under {_SMALL_BYTES:,} bytes.")
    fields = _parse(body) if len(body) <= _SMALL_BYTES else await run_in_thread(lambda: _parse(body))
    request.state["fields"] = fields
    return fields


def _parse(body: bytes) -> Fields:
    try:
        return Fields(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise BadContent("What the browser sent cannot be read as a form. Reload the page and try again.") from None


def fields_of(request: RelayRequest) -> Fields:
    fields: Fields = request.state["fields"]
    return fields


@asynccontextmanager
async def posted_parts(request: RelayRequest) -> AsyncIterator[Parts]:
    parts: Parts | Exception = request.state["parts"]
    if isinstance(parts, Exception):
        raise parts
    yield parts


def chosen_files(parts: Parts, field: str) -> list[Upload]:
    """A file box that was left empty still sends a part, with no name of its own and no content."""
    return [upload for upload in parts.named(field) if upload.size or upload.name not in ("", field)]


def session_mac(request: RelayRequest, content: str) -> str:
    """Only this browser's session can make it."""
    return hmac.digest(read_cookie(request, "session").encode(), content.encode(), "sha256").hex()


def new_page() -> str:
    """Names one showing of a page. A second request with the same name may be a repeat."""
    return secrets.token_hex(16)


def page_key(page: str, address: str) -> bytes:
    return digest(f"{address} {page}")


def csrf_token(request: RelayRequest, page: str) -> str:
    return f"{session_mac(request, 'csrf')}.{page}"
