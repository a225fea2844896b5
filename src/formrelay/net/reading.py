"""HTTP requests whose replies are read whole, such as a tool's lists and files. A delivery's reply is cut short."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import aiohttp
from yarl import URL

from formrelay.net.dialer import Dialer
from formrelay.net.http_connection import DialingConnector
from formrelay.net.outcomes import AttemptFailed, failure

_IDLE_SECONDS = 4
_CONNECT_SECONDS = 15
_SILENT_SECONDS = 120
_TOTAL_SECONDS = 1800


class HttpReader:
    def __init__(self, dialer: Dialer) -> None:
        self._session = aiohttp.ClientSession(
            connector=DialingConnector(dialer, keepalive_timeout=_IDLE_SECONDS),
            headers={"User-Agent": f"formrelay/{version('formrelay')}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=False,
            timeout=aiohttp.ClientTimeout(_TOTAL_SECONDS, connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
        )

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send one request, and follow no redirect. A failure, also while the reply is read, is an `AttemptFailed`."""
        try:
            async with self._session.request(method, url, headers=headers, data=body, allow_redirects=False) as reply:
                yield reply
        except TimeoutError:
            raise AttemptFailed("Timed out: the server gave no whole answer.") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
            if not isinstance(cause, OSError):
                raise AttemptFailed("The server's answer broke off or is not HTTP.") from None
            raise AttemptFailed((failure(cause, 0).error or "").replace("receiver", "server")) from None

    async def close(self) -> None:
        await self._session.close()
