"""What the types that make HTTP requests share: credentials, extra headers, signatures, and their previews."""

import base64
import re
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import field
from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.base.packed import Packed
from formrelay.destinations.interface import HIDDEN, DestinationType, Message
from formrelay.destinations.retries import Result, Verdict
from formrelay.destinations.settings import PASSWORD, SIGN_IN, AuthMethod, PasswordSecrets, Setting, Settings
from formrelay.destinations.signing import signature_headers
from formrelay.net.outcomes import Outcome

_Settings = TypeVar("_Settings", bound=Settings)

_OWN_HEADERS = re.compile(
    r"host|content-length|content-encoding|transfer-encoding|connection|upgrade|expect|te|trailer|formrelay-test"
    r"|webhook-(id|timestamp|signature)",
    re.IGNORECASE,
)
_PASTED_SCHEME = re.compile(r"^bearer\s+", re.IGNORECASE)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class WebhookSecrets(PasswordSecrets, frozen=True, kw_only=True):
    bearer: Annotated[str | None, Setting("Bearer token", "A bearer token to send.", SIGN_IN)] = None
    headers: Annotated[dict[str, str], Setting("Extra headers", "More request headers.", SIGN_IN, flag="header")] = (
        field(default_factory=dict)
    )


class WebhookType(DestinationType[_Settings, WebhookSecrets]):
    ports: ClassVar = {"https": (443, 80), "http": (80, 443)}
    auth_methods = (PASSWORD, AuthMethod("bearer", "A bearer token", ("bearer",)))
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
        if (secrets.bearer or secrets.username is not None) and "authorization" in map(str.lower, secrets.headers):
            raise BadContent('There is both "auth" and an Authorization header. Give one of them.')

    def describe_status(self, status: int) -> str:
        return f"{status} {_PHRASES.get(status, '')}".rstrip()


def request_headers(message: Message[Any, WebhookSecrets], signed: bytes | Packed, now: int) -> dict[str, str]:
    secrets = message.secrets
    headers = secrets.headers | signature_headers(secrets, message.id, signed, now)
    if secrets.bearer:
        headers["Authorization"] = "Bearer " + _PASTED_SCHEME.sub("", secrets.bearer.strip())
    elif secrets.username is not None:
        credentials = f"{secrets.username}:{secrets.password}"
        headers["Authorization"] = "Basic " + base64.b64encode(credentials.encode()).decode()
    if message.test:
        headers["formrelay-test"] = "1"
    return headers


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
