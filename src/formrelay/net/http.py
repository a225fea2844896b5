"""The HTTP client: one request, on a kept connection where there is one, and its outcome."""

import asyncio
import io
import ssl
import time
import zlib
from contextlib import suppress
from importlib.metadata import version

import aiohttp
from yarl import URL

from formrelay.base.packed import Packed
from formrelay.net.dialer import Dialer
from formrelay.net.http_connection import Exchange, GuardedConnector, current_exchange
from formrelay.net.outcomes import MOST_KEPT, MOST_READ, AttemptFailed, Outcome, failure, kept_text
from formrelay.net.request import HttpRequest

# Under the 5 seconds after which many servers close an idle connection, and far under what a NAT forgets.
_IDLE_SECONDS = 4
# A stale connection shows within a round trip. One that breaks later had a receiver at work on the request.
_STALE_WITHIN_SECONDS = 1
_LARGEST_SINGLE_WRITE = 1024 * 1024


class HttpClient:
    def __init__(self, dialer: Dialer) -> None:
        self._kept = _session(GuardedConnector(dialer, keepalive_timeout=_IDLE_SECONDS))
        self._fresh = _session(GuardedConnector(dialer, force_close=True))

    async def send(self, request: HttpRequest) -> Outcome:
        started = time.monotonic()
        exchange = Exchange()
        outcome = await _attempt(self._kept, request, exchange, request.timeout)
        if exchange.reused and not exchange.received:
            spent = time.monotonic() - started
            if spent < min(_STALE_WITHIN_SECONDS, request.timeout / 2):
                return await _attempt(self._fresh, request, Exchange(), request.timeout - spent)
        return outcome

    async def close(self) -> None:
        await self._kept.close()
        await self._fresh.close()


def _session(connector: GuardedConnector) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"formrelay/{version('formrelay')}", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(),  # none: aiohttp would round it up to a whole second
        max_line_size=MOST_READ,
        max_field_size=MOST_READ,
        max_headers=MOST_READ,
    )
    # Otherwise a GET is sent twice when the connection drops. There is no public switch.
    session._retry_connection = False
    return session


async def _attempt(session: aiohttp.ClientSession, request: HttpRequest, exchange: Exchange, seconds: float) -> Outcome:
    current_exchange.set(exchange)
    body, headers = request.body, request.headers
    if isinstance(body, Packed):
        headers = headers | {"Content-Length": str(len(body))}  # or aiohttp would send it in HTTP's chunks
    response = None
    start, most = b"", MOST_READ if request.keeps_content else MOST_KEPT
    try:
        async with (
            asyncio.timeout(seconds),
            session.request(
                request.method,
                _exact_url(request.url),
                headers=headers,
                data=io.BytesIO(body) if isinstance(body, bytes) and len(body) > _LARGEST_SINGLE_WRITE else body,
                allow_redirects=False,
            ) as response,
        ):
            # Reading to the end lets the connection be kept.
            while chunk := await response.content.readany():
                start += chunk[: most - len(start)]
    except Exception as error:
        if response is None:
            return _without_response(error, exchange, request.timeout)
    assert response is not None
    if not 100 <= response.status < 600:
        return _not_http(exchange)
    if request.keeps_content:
        return Outcome(response.status, content=start)
    retry_after = response.headers.get("Retry-After")
    return Outcome(response.status, response=_text(start, response), retry_after=retry_after and kept_text(retry_after))


def _exact_url(text: str) -> URL:
    url = URL(text, encoded=True)
    if text.endswith("?") and not url.raw_query_string and not url.raw_fragment:  # yarl drops an empty query
        return url.with_path(url.raw_path + "?", encoded=True)
    return url


def _without_response(error: Exception, exchange: Exchange, timeout: float) -> Outcome:
    if status := exchange.status():
        return Outcome(status, response=kept_text(exchange.received.decode(errors="replace")))
    if isinstance(error, aiohttp.ClientResponseError) or (exchange.received and not isinstance(error, TimeoutError)):
        return _not_http(exchange)
    if isinstance(error.__cause__, ssl.SSLError):
        error = error.__cause__
    elif isinstance(error, aiohttp.ClientConnectionError) and not isinstance(error, OSError):
        error = EOFError()
    elif isinstance(error, ValueError) and not isinstance(error, OSError):
        error = AttemptFailed("The request was not sent: its URL or a header holds what HTTP does not allow.")
    return failure(error, timeout)


def _not_http(exchange: Exchange) -> Outcome:
    return Outcome(
        error="The receiver's answer broke off or is not HTTP. Check the URL's scheme and port.",
        response=kept_text(exchange.received.decode(errors="replace")),
    )


def _text(start: bytes, response: aiohttp.ClientResponse) -> str:
    if not start:
        return ""
    if "Content-Encoding" in response.headers:  # though none was asked for
        with suppress(zlib.error):
            start = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(start, MOST_KEPT)
    if not start.isascii() or b"\0" in start:  # reading the charset costs more than all else here
        with suppress(LookupError, ValueError):
            return kept_text(start.decode(response.charset or "utf-8", errors="replace"))
    return kept_text(start.decode(errors="replace"))
