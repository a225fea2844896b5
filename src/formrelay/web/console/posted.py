"""What a browser posted, and the proof that one of the console's own pages made it do so."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl

from formrelay.base.errors import BadContent, Forbidden, TooLarge
from formrelay.base.threads import run_in_thread
from formrelay.forms.uploads import Upload
from formrelay.web.bodies import Parts, read_body, read_parts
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
    async with read_parts(request) as parts:
        check_csrf_token(request, parts.text("csrf") or "")
        yield parts


def chosen_files(parts: Parts, field: str) -> list[Upload]:
    """A file box that was left empty still sends a part, with no name of its own and no content."""
    return [upload for upload in parts.named(field) if upload.size or upload.name not in ("", field)]


def session_mac(request: RelayRequest, content: str) -> str:
    """Only this browser's session can make it."""
    return hmac.digest(read_cookie(request, "session").encode(), content.encode(), "sha256").hex()


def csrf_token(request: RelayRequest) -> str:
    return session_mac(request, "csrf")


def check_csrf_token(request: RelayRequest, token: str) -> None:
    if not hmac.compare_digest(token.encode(), csrf_token(request).encode()):
        raise Forbidden("That page is from an earlier sign-in, so nothing was changed. Reload it and try again.")
