"""Synchronous clients of the HTTP API. An error reply is raised as the `FormrelayError` that the server raised."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import quote

from formrelay.base import errors, exact_json
from formrelay.base.limits import Limits
from formrelay.base.settings import Settings
from formrelay.cli.output import note, progress
from formrelay.net.addresses import is_loopback

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = f"http://{Settings.host}:{Settings.port}"

# The name of a multipart part, and a file to stream from disk or (file name, content, media type).
Part = tuple[str, Path | tuple[str | None, bytes | Path, str | None]]

_ERRORS = {
    401: errors.Unauthenticated,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    422: errors.BadContent,
    429: errors.TooOften,
}
_REPLY_LIMITS = Limits(nesting=1000)
_MAX_RETRIES = 12
_LONGEST_WAIT_SECONDS = 3600


class Encoded(NamedTuple):
    content: bytes
    headers: dict[str, str]


def encode_parts(parts: Sequence[Part]) -> Encoded:
    """A multipart body in one piece, of parts that are in memory. As `files`, each would go out in three packets."""
    import httpx

    request = httpx.Request("POST", "/", files=cast(Any, parts))
    return Encoded(request.read(), {"Content-Type": request.headers["Content-Type"]})


def segment(text: object) -> str:
    """Escapes a key or an id as one segment of a URL's path."""
    if not str(text).strip():
        raise errors.BadContent("A key or an id is empty. Check the command's arguments.")
    return quote(str(text), safe="").replace(".", "%2E")


class Client(AbstractContextManager["Client"]):
    """An API client that keeps its connection open. Paths are relative to /api, and numbers come back as `Number`s."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """Uses FORMRELAY_URL and FORMRELAY_TOKEN where `url` and `token` are not given."""
        import httpx

        self.url = (url or os.environ.get("FORMRELAY_URL", "").strip() or DEFAULT_URL).rstrip("/")
        token = token or os.environ.get("FORMRELAY_TOKEN", "").strip()
        if not token:
            raise errors.Unauthenticated(
                "No token is set. Put yours in FORMRELAY_TOKEN. `formrelay owner add EMAIL` makes the first one."
            )
        if not (token.isascii() and token.isprintable()):
            raise errors.Unauthenticated("FORMRELAY_TOKEN holds characters that no token has. Copy it again.")
        try:
            base = httpx.URL(f"{self.url}/api")
            usable = base.scheme in ("http", "https") and base.host and not base.userinfo and (base.port or 0) < 65536
        except (httpx.InvalidURL, UnicodeError):
            usable = False
        if not usable:
            raise errors.SetupError(f"FORMRELAY_URL is not a server's address. Write it like {DEFAULT_URL}.")
        local = is_loopback(base.host)
        if base.scheme == "http" and not local:
            raise errors.SetupError(
                f"FORMRELAY_URL is plain HTTP to {base.host}, which would expose your token. Use its https:// address."
            )
        self._http = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            # A large backfill or form takes as long as it takes.
            timeout=httpx.Timeout(None, connect=10),
            # With a transport of its own, httpx reads no proxy variables. Plain HTTP needs no authorities loaded.
            transport=httpx.HTTPTransport(verify=base.scheme == "https") if local else None,
        )

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | None = None,
        fields: Mapping[str, str | None] | None = None,
        files: Sequence[Part] = (),
        headers: Mapping[str, str] | None = None,
    ) -> "httpx.Response":
        """Sends an API request, and raises unless it succeeds.

        The body is `json`, `content`, or multipart `fields` and `files`. A None in `query` or `fields` is left out.
        """
        if json is not None:
            content, headers = exact_json.encode(json), {"Content-Type": "application/json", **(headers or {})}
        with ExitStack() as opened:
            parts: list[Any] = [(name, (None, text.encode())) for name, text in given(fields or {}).items()]
            for name, file in files:
                filename, source, media_type = (file.name, file, None) if isinstance(file, Path) else file
                body = opened.enter_context(source.open("rb")) if isinstance(source, Path) else source
                parts.append((name, (filename, body, media_type)))
            with self._connection_errors("Check whether the command took effect."):
                reply = self._http.request(
                    method, path, params=given(query or {}) or None, content=content, files=parts, headers=headers
                )
        if not reply.is_success:
            raise self._refusal(reply)
        return reply

    def download(self, path: str, query: Mapping[str, Any]) -> Iterator[bytes]:
        """Yields a reply's body piece by piece, and raises if it breaks off."""
        with (
            self._connection_errors("Nothing was saved."),
            self._http.stream("GET", path, params=given(query)) as reply,
        ):
            if not reply.is_success:
                reply.read()
                raise self._refusal(reply)
            if "content-disposition" not in reply.headers:
                raise self._unexpected_reply(reply)
            yield from reply.iter_bytes()

    @contextmanager
    def _connection_errors(self, after_a_break: str) -> Iterator[None]:
        import httpx

        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise errors.SetupError(
                    f"The certificate of {self.url} is not trusted ({error}). "
                    "For an authority of your own, put the path of its certificate in SSL_CERT_FILE."
                ) from None
            raise errors.Unavailable(
                f"Cannot reach formrelay at {self.url} ({error}). "
                "Start it with `formrelay serve`, or set FORMRELAY_URL to where it runs."
            ) from None
        except httpx.HTTPError as error:
            raise errors.Unavailable(f"The connection to {self.url} broke ({error}). {after_a_break}") from None

    def call(self, method: str, path: str, **arguments: Any) -> Any:
        """Sends an API request and returns the reply's JSON."""
        return self.decode(self.request(method, path, **arguments))

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, query=query)

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Yields every item of an API list, fetching page after page."""
        after = None
        while True:
            reply = self.request("GET", path, query={**query, "limit": 1000, "after": after})
            if not isinstance(page := self.decode(reply), dict) or not page.keys() >= {"items", "next"}:
                raise self._unexpected_reply(reply)
            yield from page["items"]
            if (after := page["next"]) is None:
                return

    def decode(self, reply: "httpx.Response") -> Any:
        """Parses a reply's JSON. A reply with no content gives an empty object."""
        if reply.status_code == 204:
            return {}
        if "json" not in reply.headers.get("content-type", ""):
            raise self._unexpected_reply(reply)
        return exact_json.decode(reply.content, _REPLY_LIMITS)

    def _refusal(self, reply: "httpx.Response") -> errors.FormrelayError:
        status = reply.status_code
        if "problem+json" not in reply.headers.get("content-type", ""):
            return self._unexpected_reply(reply)
        detail = self.decode(reply).get("detail", reply.reason_phrase)
        if status == 401:
            detail = f"{self.url} does not know the token in FORMRELAY_TOKEN. It is mistyped, or was revoked."
        return _ERRORS.get(status, errors.Unavailable if status >= 500 else errors.BadContent)(detail)

    def _unexpected_reply(self, reply: "httpx.Response") -> errors.FormrelayError:
        answered = f"{self.url} answered {reply.status_code} {reply.reason_phrase}"
        if reply.is_server_error:
            return errors.Unavailable(f"{answered}. Check that formrelay is running there.")
        return errors.SetupError(f"{answered}, but not as formrelay does. Check FORMRELAY_URL.")


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def call(method: str, path: str, **arguments: Any) -> Any:
    """Sends one API request on a new connection and returns the reply's JSON, which is all that most commands need."""
    with Client() as client, progress("Waiting for the server"):
        return client.call(method, path, **arguments)


def items(path: str, **query: Any) -> Iterator[Any]:
    with Client() as client:
        yield from client.items(path, **query)


def retry_after_seconds(reply: "httpx.Response") -> int | None:
    seconds = reply.headers.get("retry-after", "").strip()
    return min(int(seconds), _LONGEST_WAIT_SECONDS) if seconds.isdecimal() and len(seconds) < 10 else None


class _RetryLater(errors.Unavailable):
    """A 429 or 503 reply: the server stored nothing, so a retry is safe, which it is not after a broken connection."""

    seconds: int | None


class RetryingClient(Client):
    """An API client for long imports, which waits and tries again after a 429 or 503 reply."""

    def request(self, method: str, path: str, **arguments: Any) -> "httpx.Response":
        for waits in count():
            try:
                return super().request(method, path, **arguments)
            except _RetryLater as error:
                if waits == _MAX_RETRIES:
                    raise
                seconds = min(2**waits, 30) if error.seconds is None else error.seconds
                note(f"{error} Trying again in {seconds} s.")
                time.sleep(seconds)
        raise AssertionError

    def _refusal(self, reply: "httpx.Response") -> errors.FormrelayError:
        refusal = super()._refusal(reply)
        if reply.status_code not in (429, 503):
            return refusal
        retry_later = _RetryLater(str(refusal))
        retry_later.seconds = retry_after_seconds(reply)
        return retry_later
