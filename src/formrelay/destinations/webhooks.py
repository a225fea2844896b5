"""What the types that make HTTP requests share: credentials, extra headers, signatures, and their previews."""

import asyncio
import base64
import re
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from msgspec import field
from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.base.packed import Packed
from formrelay.destinations import oauth2, urls
from formrelay.destinations.interface import HIDDEN, DestinationType, Message, Resources
from formrelay.destinations.retries import Result, Verdict
from formrelay.destinations.settings import PASSWORD, SIGN_IN, AuthMethod, PasswordSecrets, Setting, Settings
from formrelay.destinations.signing import signature_headers
from formrelay.net.outcomes import Outcome, failure
from formrelay.net.request import HttpRequest

_Settings = TypeVar("_Settings", bound=Settings)

_OWN_HEADERS = re.compile(
    r"host|content-length|content-encoding|transfer-encoding|connection|upgrade|expect|te|trailer|formrelay-test"
    r"|webhook-(id|timestamp|signature)",
    re.IGNORECASE,
)
_PASTED_SCHEME = re.compile(r"^bearer\s+", re.IGNORECASE)
_PORTS = {"https": (443, 80), "http": (80, 443)}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class WebhookSecrets(PasswordSecrets, frozen=True, kw_only=True):
    bearer: Annotated[str | None, Setting("Bearer token", "A bearer token to send.", SIGN_IN)] = None
    token_url: Annotated[
        str | None,
        Setting(
            "Token address", "The URL that gives OAuth2 tokens.", SIGN_IN, unit="url", visible=True, inside="oauth2"
        ),
    ] = None
    client_id: Annotated[
        str | None, Setting("Client ID", "The OAuth2 client's id.", SIGN_IN, visible=True, inside="oauth2")
    ] = None
    client_secret: Annotated[
        str | None, Setting("Client secret", "The OAuth2 client's secret.", SIGN_IN, inside="oauth2")
    ] = None
    scope: Annotated[
        str | None, Setting("Scope", "The OAuth2 scope, if one is needed.", SIGN_IN, visible=True, inside="oauth2")
    ] = None
    headers: Annotated[dict[str, str], Setting("Extra headers", "More request headers.", SIGN_IN, flag="header")] = (
        field(default_factory=dict)
    )


class WebhookType(DestinationType[_Settings, WebhookSecrets]):
    ports: ClassVar = _PORTS
    auth_methods = (
        PASSWORD,
        AuthMethod("bearer", "A bearer token", ("bearer",)),
        AuthMethod("oauth2", "An OAuth2 client", ("token_url", "client_id", "client_secret", "scope"), ("scope",)),
    )
    secrets_struct = WebhookSecrets

    def check(self, settings: _Settings, secrets: WebhookSecrets) -> None:
        if settings.unused.get("attach_files"):
            raise BadContent('"attach_files" is for FTP. Over HTTP the payload has a link to each file.')
        if ":" in (secrets.username or ""):
            raise BadContent('auth.username: HTTP cannot send a username that holds ":".')
        if secrets.bearer is not None and not secrets.bearer.strip():
            raise BadContent("auth.bearer: the token is blank.")
        for name in filter(_OWN_HEADERS.fullmatch, secrets.headers):
            raise BadContent(f"headers: formrelay sets {quoted(name)} itself. Remove it.")
        if secrets.token_url is not None:
            read_own_url(secrets.token_url.strip(), "auth.oauth2.token_url", urls.read_url)
            for name in ("client_id", "client_secret"):
                if not getattr(secrets, name).strip():
                    raise BadContent(f"auth.oauth2.{name}: it is blank.")
        signs_in = secrets.bearer or secrets.token_url or secrets.username is not None
        if signs_in and "authorization" in map(str.lower, secrets.headers):
            raise BadContent('There is both "auth" and an Authorization header. Give one of them.')

    def sign_in_urls(self, secrets: WebhookSecrets) -> Sequence[str]:
        return [self.queue_url(secrets.token_url.strip())] if secrets.token_url else []

    def receivers_of(self, secret: str, settings: _Settings, secrets: WebhookSecrets) -> tuple[str | None, ...]:
        if secret != "client_secret":
            return ()  # a receiver that has moved keeps its password, token and headers
        return tuple(map(origin_of, (settings.url, *self.sign_in_urls(secrets))))  # its tokens go to the URL

    def describe_status(self, status: int) -> str:
        return f"{status} {_PHRASES.get(status, '')}".rstrip()


def normal_url(url: str) -> str:
    return urls.normal_url(url, _PORTS[urls.scheme_of(url)][0])


def origin_of(url: str) -> str:
    return "{0.scheme}://{0.netloc}".format(urlsplit(normal_url(url)))


def read_own_url(text: str, place: str, read: Callable[[str], urls.TypedUrl]) -> str:
    """Check a URL in a setting other than `url`."""
    if urls.scheme_of(text) not in _PORTS:
        raise BadContent(f"{place}: it must start with https:// or http://.")
    try:
        typed = read(text)
    except BadContent as error:
        raise BadContent(place + str(error).removeprefix("url")) from None
    if typed.username is not None:
        raise BadContent(f"{place}: it cannot hold a username or password.")
    return typed.url


def request_headers(message: Message[Any, WebhookSecrets], signed: bytes | Packed, now: int) -> dict[str, str]:
    secrets = message.secrets
    headers = secrets.headers | signature_headers(secrets, message.id, signed, now)
    if secrets.bearer:
        headers["Authorization"] = "Bearer " + _PASTED_SCHEME.sub("", secrets.bearer.strip())
    elif secrets.username is not None:
        credentials = f"{secrets.username}:{secrets.password}"
        headers["Authorization"] = "Basic " + base64.b64encode(credentials.encode()).decode()
    elif secrets.token_url:
        headers["Authorization"] = "Bearer"  # `send` adds the token
    if message.test:
        headers["formrelay-test"] = "1"
    return headers


async def send(request: HttpRequest, message: Message[Any, WebhookSecrets], resources: Resources) -> Outcome:
    """Send a request, with an OAuth2 token if it needs one. Having none counts as having no reply."""
    secrets, http = message.secrets, resources.network.http
    if not (secrets.token_url and secrets.client_id and secrets.client_secret):
        return await http.send(request)
    token_url = urls.wire_url(normal_url(secrets.token_url.strip()), message.revision)
    client = oauth2.Client(token_url, secrets.client_id.strip(), secrets.client_secret.strip(), secrets.scope)
    source = oauth2.token_source(message.destination_id, client, resources)
    token = refused = None
    try:
        async with asyncio.timeout(request.timeout):
            while True:
                token = await source.token(request.timeout, refused)
                outcome = await http.send(
                    replace(request, headers=request.headers | {"Authorization": f"Bearer {token}"})
                )
                if outcome.status != 401 or refused:
                    return replace(outcome, response=outcome.response and outcome.response.replace(token, HIDDEN))
                token, refused = None, token
    except oauth2.NoToken as error:
        return Outcome(error=f"There is no OAuth2 token. {error}")
    except TimeoutError as error:
        if token:
            return failure(error, request.timeout)
        return Outcome(error=f"There is no OAuth2 token. The token server gave none within {request.timeout:g} s.")


def result_of(verdict: Verdict, outcome: Outcome) -> Result:
    """A gateway that gave up waiting answers for itself, and the server behind it may still act on the request."""
    return Result.of(verdict, replace(outcome, unanswered=True) if outcome.status in (502, 504) else outcome)


def shown_headers(headers: dict[str, str], secrets: WebhookSecrets) -> dict[str, str]:
    """A request's headers for a preview. Only those that are known to hold no secret keep their values."""

    def shown(name: str) -> str:
        if name in ("webhook-timestamp", "webhook-signature"):
            return "(new at each attempt)"
        return (
            headers[name] if name.lower() in ("content-type", "webhook-id") and name not in secrets.headers else HIDDEN
        )

    return {name: shown(name) for name in headers}
