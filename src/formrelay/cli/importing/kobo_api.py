"""KoboToolbox's API, for one project. Every request, and so the token, goes to the origin of the project's URL."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import count

import httpx
import msgspec
from msgspec import Struct

from formrelay.base.errors import BadContent, NotFound, SetupError, Unauthenticated, Unavailable, quoted
from formrelay.cli.client import retry_after_seconds, segment
from formrelay.cli.output import note
from formrelay.net.addresses import is_loopback

_ASSET = re.compile(r"(?P<root>.*?)/(?:api/v2/assets|assets|#/forms)/(?P<uid>[A-Za-z0-9]+)(?:[/.?#].*)?")
_PAGE_SIZE = 1000  # the most that Kobo gives
_PASSING = {408, 500, 502, 503, 504}
_MOST_FAILURES = 5
_MOST_REQUESTS = 30  # for one reply, with redirects and waits for the rate limit


class Page(Struct):
    results: list[msgspec.Raw]  # each record as Kobo wrote it
    count: int | None = None
    next: str | None = None


class KoboApi(AbstractContextManager["KoboApi"]):
    def __init__(self, asset_url: str) -> None:
        self.url = _api_url(asset_url)
        token = os.environ.get("KOBO_TOKEN", "").strip().removeprefix("Token ")
        if not (token and token.isascii() and token.isprintable()):
            raise Unauthenticated("Put your Kobo API key in KOBO_TOKEN. Kobo shows it in Account Settings, Security.")
        self._http = httpx.Client(
            headers={"Authorization": f"Token {token}", "Accept": "application/json"},
            timeout=httpx.Timeout(180, connect=15),
            trust_env=not is_loopback(self.url.host),
        )

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def asset(self) -> bytes:
        return self.get(self.url.copy_with(params={"format": "json"}))

    def version(self, uid: str) -> bytes:
        return self.get(self.url.join(f"versions/{segment(uid)}/").copy_with(params={"format": "json"}))

    def pages(self) -> Iterator[Page]:
        """Yields the pages of records, oldest first, so that a record which arrives meanwhile moves no other."""
        first = {"format": "json", "limit": _PAGE_SIZE, "sort": '{"_id":1}'}
        url = self.url.join("data/").copy_with(params=first)
        while True:
            try:
                page = msgspec.json.decode(self.get(url), type=Page)
            except msgspec.DecodeError as error:
                raise Unavailable(f"Kobo's reply from {url.path} is not a page of records: {error}.") from None
            yield page
            if not page.next:
                return
            url = self._on_origin(url, page.next)

    def record(self, key: str) -> bytes | None:
        try:
            return self.get(self.url.join(f"data/{int(key)}/").copy_with(params={"format": "json"}))
        except (NotFound, ValueError):
            return None

    def get(self, address: httpx.URL | str) -> bytes:
        url, failures = self._on_origin(self.url, str(address)), 0
        for requests in count(1):
            wait = None
            try:
                reply = self._http.get(url)
            except httpx.RequestError as error:
                trouble, failures = f"Cannot reach Kobo at {url.host} ({error or 'timed out'}).", failures + 1
            else:
                if reply.is_success:
                    return reply.content
                if reply.has_redirect_location and requests < _MOST_REQUESTS:
                    url = self._on_origin(url, reply.headers["location"])
                    continue
                if reply.status_code not in (429, *_PASSING):
                    raise _refusal(reply)
                trouble, wait = f"Kobo answered {reply.status_code} {reply.reason_phrase}.", retry_after_seconds(reply)
                failures += reply.status_code in _PASSING
            if failures > _MOST_FAILURES or requests >= _MOST_REQUESTS:
                break
            wait = min(2 ** (requests - 1), 60) if wait is None else wait
            note(f"{trouble} Trying again in {wait} s.")
            time.sleep(wait)
        raise Unavailable(f"{trouble} Run the command again later: it continues where it stopped.")

    def _on_origin(self, base: httpx.URL, link: str) -> httpx.URL:
        try:
            url = base.join(link)
        except httpx.InvalidURL:
            raise Unavailable(f"Kobo gave a link that is not a URL: {quoted(link)}.") from None
        # Behind a proxy that ends TLS, Kobo may write its own links with http.
        if (self.url.scheme, url.scheme, url.port) == ("https", "http", None):
            url = url.copy_with(scheme="https")
        if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
            raise SetupError(
                f"Kobo points to another host, {url.scheme}://{url.netloc.decode()}, which is not given your token. "
                "If the project has moved there, use its new URL."
            )
        return url


def _api_url(asset_url: str) -> httpx.URL:
    """Gives a project's API URL from its address in the API or in a browser."""
    found = _ASSET.fullmatch(asset_url.strip())
    try:
        url = httpx.URL(f"{found['root']}/api/v2/assets/{found['uid']}/" if found else "")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
        raise BadContent("This is not a Kobo project's URL. Write it like https://kobo.example.org/api/v2/assets/UID/")
    if url.scheme == "http" and not is_loopback(url.host):
        raise SetupError(f"This is plain HTTP to {url.host}, which would expose your Kobo token. Use https://.")
    return url


def _refusal(reply: httpx.Response) -> Exception:
    answered = f"Kobo answered {reply.status_code} {reply.reason_phrase} for {reply.url.path}."
    if reply.status_code in (401, 403):
        return Unauthenticated(f"{answered} Check that KOBO_TOKEN is the key of an account that may see this project.")
    if reply.status_code == 404:
        return NotFound(f"{answered} Check the URL, and that the account in KOBO_TOKEN may see the project's data.")
    return Unavailable(f"{answered} Check that the project is deployed.")
