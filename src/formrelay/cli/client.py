"""A synchronous client of the HTTP API. A refusal is raised as the `FormrelayError` that the server raised."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from formrelay.base import errors, exact_json
from formrelay.base.limits import Limits
from formrelay.base.settings import Settings
from formrelay.cli.output import progress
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


def segment(text: object) -> str:
    """A key or an id as one step of a path, whatever it holds."""
    if not str(text).strip():
        raise errors.BadContent("A key or an id is empty. Check the command's arguments.")
    return quote(str(text), safe="").replace(".", "%2E")


class Client(AbstractContextManager["Client"]):
    """Keeps its connection open between requests. Paths are those below /api. Numbers come back as `Number`s."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        """By default, the server in FORMRELAY_URL and the token in FORMRELAY_TOKEN."""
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
            raise errors.SetupError(f"FORMRELAY_URL is no server's address. Write it like {DEFAULT_URL}.")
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
        """The body is `json`, `content`, or multipart `fields` and `files`. What is None in a mapping is left out."""
        import httpx

        if json is not None:
            content, headers = exact_json.encode(json), {"Content-Type": "application/json", **(headers or {})}
        with ExitStack() as opened:
            parts: list[Any] = [(name, (None, text.encode())) for name, text in given(fields or {}).items()]
            for name, file in files:
                filename, source, media_type = (file.name, file, None) if isinstance(file, Path) else file
                body = opened.enter_context(source.open("rb")) if isinstance(source, Path) else source
                parts.append((name, (filename, body, media_type)))
            try:
                reply = self._http.request(
                    method, path, params=given(query or {}) or None, content=content, files=parts, headers=headers
                )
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
                raise errors.Unavailable(
                    f"The connection to {self.url} broke ({error}). Check whether the command took effect."
                ) from None
        if not reply.is_success:
            raise self._refusal(reply)
        return reply

    def call(self, method: str, path: str, **arguments: Any) -> Any:
        """Like `request`, but returns the reply's JSON."""
        return self.decode(self.request(method, path, **arguments))

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, query=query)

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Everything in a list, page after page."""
        after = None
        while True:
            reply = self.request("GET", path, query={**query, "limit": 1000, "after": after})
            if not isinstance(page := self.decode(reply), dict) or not page.keys() >= {"items", "next"}:
                raise self._stranger(reply)
            yield from page["items"]
            if (after := page["next"]) is None:
                return

    def decode(self, reply: "httpx.Response") -> Any:
        """A reply with no content is an empty object."""
        if reply.status_code == 204:
            return {}
        if "json" not in reply.headers.get("content-type", ""):
            raise self._stranger(reply)
        return exact_json.decode(reply.content, _REPLY_LIMITS)

    def _refusal(self, reply: "httpx.Response") -> errors.FormrelayError:
        status = reply.status_code
        if "problem+json" not in reply.headers.get("content-type", ""):
            return self._stranger(reply)
        detail = self.decode(reply).get("detail", reply.reason_phrase)
        if status == 401:
            detail = f"{self.url} does not know the token in FORMRELAY_TOKEN. It is mistyped, or was revoked."
        return _ERRORS.get(status, errors.Unavailable if status >= 500 else errors.BadContent)(detail)

    def _stranger(self, reply: "httpx.Response") -> errors.FormrelayError:
        answered = f"{self.url} answered {reply.status_code} {reply.reason_phrase}"
        if reply.is_server_error:
            return errors.Unavailable(f"{answered}. Check that formrelay is running there.")
        return errors.SetupError(f"{answered}, but not as formrelay does. Check FORMRELAY_URL.")


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def call(method: str, path: str, **arguments: Any) -> Any:
    """One request on a connection of its own, which is all that most commands need."""
    with Client() as client, progress("Waiting for the server"):
        return client.call(method, path, **arguments)


def items(path: str, **query: Any) -> Iterator[Any]:
    with Client() as client:
        yield from client.items(path, **query)
