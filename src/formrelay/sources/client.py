"""A source's requests. Its credentials go to the origin of its address and to no other, whatever a reply says."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import ClientResponse
from yarl import URL

from formrelay.base.errors import TooLarge
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.forms.uploads import Upload
from formrelay.net.outcomes import AddressForbidden, AttemptFailed
from formrelay.net.reading import HttpReader
from formrelay.sources.interface import Missing, NotPermitted, Refused, RemoteFile, Tool, ToolError, Unobtainable
from formrelay.store.files.scratch import Scratch, UploadBuffer

_T = TypeVar("_T")

PAUSES = (0.0, 0.5, 2.0, 5.0)
"""Seconds before each further try of a request. A longer outage fails the round, and the next one continues."""

_PASSING = (408, 429, 500, 502, 503, 504)
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REQUESTS = 30  # for one reply, with redirects and waits for a rate limit
_LONGEST_PAUSE_SECONDS = 300
_THROTTLED_SECONDS = 5  # after a 429 that names no time
_LARGE_REPLY = 256 * 1024


class ToolClient:
    """It outlasts a round, so that a tool with sessions is not asked for a new one each time."""

    def __init__(self, tool: Tool, url: str, reader: HttpReader, limits: Limits, scratch: Path) -> None:
        self.url = url
        self.authorization: str | None = None
        self.sign_in: Callable[[], Awaitable[str]] | None = None  # gives a new `authorization`
        self._tool = tool
        self._base = URL(url, encoded=True)
        self._reader = reader
        self._limits = limits
        self._scratch = scratch
        self._signing_in = asyncio.Lock()

    def scratch(self) -> Scratch:
        return Scratch(self._scratch)

    async def json(self, url: str, shape: type[_T], headers: Mapping[str, str] | None = None) -> _T:
        return await self.decode(await self.get(url, {"Accept": "application/json", **(headers or {})}), shape, url)

    async def decode(self, body: bytes, shape: type[_T], url: str) -> _T:
        def decode() -> _T:
            return msgspec.json.decode(body, type=shape)

        try:
            return await run_in_thread(decode) if len(body) > _LARGE_REPLY else decode()
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise self._unexpected(URL(url, encoded=True)) from None

    async def get(self, url: str, headers: Mapping[str, str] | None = None) -> bytes:
        return await self._signed_in(lambda: self._request(url, self._whole, headers or {}))

    async def post(self, url: str, document: Any) -> bytes:
        """Send credentials in a body, to sign in."""
        return await self._request(
            url, self._whole, {"Content-Type": "application/json"}, msgspec.json.encode(document)
        )

    async def download(self, file: RemoteFile, scratch: Scratch, limit: str) -> Upload:
        """Fetch a file that is within the `limit` of that name. Another host may have it, and gets no credentials."""

        async def keep(reply: ClientResponse) -> Upload:
            buffer = UploadBuffer(scratch)
            await self._read(reply, buffer.write, limit, "The file")
            guessed = file.type or mimetypes.guess_type(file.name)[0]
            return buffer.finish(file.name, guessed or reply.content_type)

        try:
            return await self._signed_in(lambda: self._request(file.url, keep, {}, anywhere=True))
        except (NotPermitted, TooLarge) as error:
            raise Unobtainable(str(error)) from None

    async def _whole(self, reply: ClientResponse) -> bytes:
        if reply.content_type == "text/html":  # a proxy's page, or the tool's own web site
            raise self._unexpected(reply.url)
        pieces: list[bytes] = []
        await self._read(reply, pieces.append, "request_bytes", f"{self._tool.title}'s reply")
        return b"".join(pieces)

    async def _read(self, reply: ClientResponse, write: Callable[[bytes], None], limit: str, what: str) -> None:
        size = 0
        self._limits.check(limit, reply.content_length or 0, what)
        while piece := await reply.content.readany():
            self._limits.check(limit, size := size + len(piece), what)
            write(piece)

    async def _signed_in(self, request: Callable[[], Awaitable[_T]]) -> _T:
        """Make a request, and where the tool has sessions, once more in a new one if the last has ended."""
        used = self.authorization
        if used or self.sign_in is None:
            try:
                return await request()
            except Refused as error:
                if self.sign_in is None or isinstance(error, NotPermitted):
                    raise
        async with self._signing_in:
            if self.authorization == used:
                self.authorization = await self.sign_in()
        return await request()

    async def _request(
        self,
        link: str,
        read: Callable[[ClientResponse], Awaitable[_T]],
        headers: Mapping[str, str],
        body: bytes | None = None,
        *,
        anywhere: bool = False,
    ) -> _T:
        url, pauses = self._resolve(self._base, link, anywhere), iter(PAUSES)
        is_tools_link = self._is_own(url)
        for requests in count(1):
            sent, asked, is_throttled = dict(headers), None, False
            if self.authorization and body is None and self._is_own(url):
                sent["Authorization"] = self.authorization
            try:
                async with self._reader.request("GET" if body is None else "POST", url, sent, body) as reply:
                    if reply.status in (200, 201):
                        return await read(reply)
                    if reply.status in _REDIRECTS and "Location" in reply.headers and requests < _MOST_REQUESTS:
                        url = self._resolve(url, reply.headers["Location"], anywhere)
                        continue
                    trouble = self._failure(reply.status, url, is_tools_link)
                    if reply.status not in _PASSING:
                        raise trouble
                    asked, is_throttled = _retry_after(reply), reply.status == 429
            except AddressForbidden as error:
                raise Unobtainable(str(error)) from None
            except AttemptFailed as error:
                trouble = ToolError(f"Cannot reach {self._who(url)}. {error}")
            usual = _THROTTLED_SECONDS if is_throttled else next(pauses, None)
            if usual is None or requests >= _MOST_REQUESTS or (asked or 0) > _LONGEST_PAUSE_SECONDS:
                break
            await asyncio.sleep(usual if asked is None else asked)
        raise trouble

    def _resolve(self, base: URL, link: str, anywhere: bool) -> URL:
        try:
            # A signed address must be sent as it is.
            url = base.join(URL(link, encoded=link.isascii() and link.isprintable() and " " not in link))
            if url.scheme not in ("http", "https") or not url.host or not url.port or "@" in url.raw_authority:
                raise ValueError
        except ValueError:
            raise Unobtainable(f"{self._tool.title} gave a link that is not an HTTP address.") from None
        # Behind a proxy that ends TLS, a tool may write its own links with http.
        if (self._base.scheme, url.scheme, url.host, url.explicit_port) == ("https", "http", self._base.host, None):
            url = url.with_scheme("https")
        if not (anywhere or self._is_own(url)):
            raise Unobtainable(
                f"{self._tool.title} points to another host, {url.origin()}, which is not given your credentials. "
                "If the form has moved there, use its new address."
            )
        return url

    def _is_own(self, url: URL) -> bool:
        return (url.scheme, url.host, url.port) == (self._base.scheme, self._base.host, self._base.port)

    def _who(self, url: URL) -> str:
        return f"{self._tool.title} at {url.host}" if self._is_own(url) else str(url.host)

    def _failure(self, status: int, url: URL, is_tools_link: bool) -> ToolError:
        is_own = self._is_own(url)
        answered = f"{self._who(url)} answered {status}."
        if status in _PASSING:
            return ToolError(answered)
        if status in (404, 410) and is_tools_link:
            return Missing(f"{answered} Check the URL, and that the account may see the form's data.")
        if status in (401, 403) and is_own:
            return (Refused if status == 401 else NotPermitted)(f"{answered} {self._tool.check_credentials}")
        return Unobtainable(answered if is_own else f"{answered} That is another host, so it gets no credentials.")

    def _unexpected(self, url: URL) -> ToolError:
        return ToolError(f"The reply from {url.host} is not one that {self._tool.title} gives. Check the URL.")


def _retry_after(reply: ClientResponse) -> int | None:
    seconds = reply.headers.get("Retry-After", "").strip()
    return int(seconds) if seconds.isdecimal() and len(seconds) < 10 else None
