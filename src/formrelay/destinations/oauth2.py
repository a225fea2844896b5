"""Gets access tokens with OAuth2's client-credentials grant (RFC 6749, 4.4), and keeps each until it nearly expires."""

import asyncio
import base64
import re
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec

from formrelay.base.clock import SECOND
from formrelay.destinations.interface import Resources
from formrelay.forms.values import as_decimal
from formrelay.net.outcomes import Outcome
from formrelay.net.request import HttpRequest

_EARLY_SECONDS = 60
_LONGEST_SECONDS = 365 * 24 * 3600
_TOKEN = re.compile(r"[!-~]+")
_ERROR_CODE = re.compile(r"(invalid|unauthorized|unsupported|access)_[a-z_]{1,30}")


class Client(NamedTuple):
    token_url: str  # as it is sent
    id: str
    secret: str
    scope: str | None


class NoToken(Exception):
    """Why a token could not be had. The message holds no secret."""


class TokenSource:
    """The token of one destination. Requests that need a new one at the same time share one fetch, and its failure."""

    def __init__(self, client: Client, resources: Resources) -> None:
        self._client = client
        self._resources = resources
        self._lock = asyncio.Lock()
        self._token: str | None = None
        self._until: int | None = None  # None if the server gave no lifetime, so only a 401 ends it
        self._fetches = 0
        self._failure = ""
        self._in_body = False  # the server wants the credentials in the body, and not as Basic

    async def token(self, timeout: float, refused: str | None = None) -> str:
        """A token to send. `refused` is one that the receiver has just answered with 401."""
        fetches = self._fetches
        async with self._lock:
            has_expired = self._until is not None and self._resources.clock.now() >= self._until
            if fetches == self._fetches and (self._token in (None, refused) or has_expired):
                self._token = None
                try:
                    self._token, self._until = await self._fetch(timeout)
                except NoToken as failure:
                    self._failure = str(failure)
                self._fetches += 1
            if self._token is None:
                raise NoToken(self._failure)
            return self._token

    async def _fetch(self, timeout: float) -> tuple[str, int | None]:
        asked_at = self._resources.clock.now()
        outcome = await self._ask(self._in_body, timeout)
        if outcome.status in (400, 401, 403):  # servers differ in where they want the credentials
            other = await self._ask(not self._in_body, timeout)
            if other.status == 200:
                outcome, self._in_body = other, not self._in_body
        if outcome.status is None:
            raise NoToken(outcome.error)
        reply = _members(outcome.content)
        token, code = reply.get("access_token"), str(reply.get("error"))
        if not 200 <= outcome.status < 300:
            # The rest of the reply is not kept, since it may quote the secret.
            reason = f"{outcome.status} ({code})" if _ERROR_CODE.fullmatch(code) else outcome.status
            advice = " Check the token's URL, the client's id and secret, and the scope." * (outcome.status < 500)
            raise NoToken(f"The token server answered {reason}.{advice}")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise NoToken("The token server's reply is not JSON with an access_token. Check the token's URL.")
        lifetime = as_decimal(str(reply.get("expires_in")))
        if lifetime is None or not 0 <= lifetime <= _LONGEST_SECONDS:
            return token, None
        seconds = float(lifetime)
        return token, asked_at + int((seconds - min(_EARLY_SECONDS, seconds / 4)) * SECOND)

    async def _ask(self, in_body: bool, timeout: float) -> Outcome:
        client = self._client
        fields = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        if in_body:
            fields |= {"client_id": client.id, "client_secret": client.secret}
        else:
            credentials = f"{quote_plus(client.id)}:{quote_plus(client.secret)}"
            headers["Authorization"] = "Basic " + base64.b64encode(credentials.encode()).decode()
        request = HttpRequest(
            "POST", client.token_url, headers, urlencode(fields).encode(), timeout, keeps_content=True
        )
        return await self._resources.network.http.send(request)


def _members(content: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(content, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {}


def token_source(destination_id: int, client: Client, resources: Resources) -> TokenSource:
    """A destination's source of tokens. It outlives sessions, and a change of credentials gives a new one."""
    key = (__name__, destination_id, client)
    source: TokenSource = resources.cache.get(key) or resources.cache.put(key, TokenSource(client, resources), 4096)
    return source
