"""A destination's settings, and reading them from what an owner sends."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import expect_bool, expect_list, expect_object, expect_one_of, expect_text, optional_text
from formrelay.destinations.events import EVENTS, Event
from formrelay.destinations.urls import is_ftp, read_url
from formrelay.forms.values import as_decimal
from formrelay.payloads.options import PayloadOptions, read_payload_options

Kind = Literal["sender", "trigger"]

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_OWN_HEADERS = re.compile(
    r"host|content-length|content-encoding|transfer-encoding|connection|upgrade|expect|te|trailer|formrelay-test"
    r"|webhook-(id|timestamp|signature)",
    re.IGNORECASE,
)
_A_YEAR = 365 * 24 * 3600


class DestinationSettings(Struct, frozen=True):
    url: str
    kind: Kind = "sender"
    events: tuple[Event, ...] = EVENTS
    payload: PayloadOptions = PayloadOptions()
    timeout: float = 30
    retry: tuple[float, ...] | None = None
    rate: float | None = None
    attach_files: bool = False
    rename: bool = True


class Secrets(Struct, frozen=True):
    """What is stored encrypted."""

    signing: str
    previous_signing: str | None = None
    previous_until: int = 0
    username: str | None = None
    password: str | None = None
    bearer: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


def _amount(value: Any, place: str, least: float, most: float) -> float:
    amount = as_decimal(expect_text(value, place))
    if amount is None or not least <= float(amount) <= most:
        raise BadContent(f"{place}: expected a number from {least:g} to {most:,}, but got {quoted(value)}.")
    return int(amount) if amount == int(amount) else float(amount)


def _events(value: Any, place: str) -> tuple[Event, ...]:
    given = {expect_one_of(event, place, EVENTS) for event in expect_list(value, place)}
    if not given:
        raise BadContent(f"{place}: name at least one of created, modified and deleted.")
    return tuple(event for event in EVENTS if event in given)


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "kind": lambda value, place: expect_one_of(value, place, get_args(Kind)),
    "events": _events,
    "timeout": lambda value, place: _amount(value, place, 0.001, 300),
    "retry": lambda value, place: tuple(_amount(wait, place, 0, _A_YEAR) for wait in expect_list(value, place)),
    "rate": lambda value, place: _amount(value, place, 0.00001, 1_000_000),
    "attach_files": expect_bool,
    "rename": expect_bool,
}
FIELDS = ("url", "when", "auth", "headers", *_READERS, *PayloadOptions.__struct_fields__)


def read_destination(
    document: dict[str, Any], settings: DestinationSettings | None, secrets: Secrets
) -> tuple[DestinationSettings, Secrets]:
    """Apply the fields in `document` to a destination, or to the defaults. Null gives a field its default again.

    `when` is left to the caller, which has the form.
    """
    expect_object(document, "The destination", FIELDS)
    if "auth" in document:
        secrets = _with_auth(secrets, document["auth"])
    if "headers" in document:
        secrets = replace(secrets, headers=_headers(document["headers"] or {}, secrets.headers))
    if settings is None or "url" in document:
        typed = read_url(optional_text(document.get("url"), "url") or _no_url())
        settings = replace(settings, url=typed.url) if settings else DestinationSettings(typed.url)
        if typed.username is not None:
            if document.get("auth"):
                raise BadContent('There are credentials both in the URL and in "auth". Give them once.')
            secrets = _with_auth(secrets, {"username": typed.username, "password": typed.password})
    defaults = DestinationSettings(settings.url)
    changes = {
        name: getattr(defaults, name) if document[name] is None else read(document[name], name)
        for name, read in _READERS.items()
        if name in document
    }
    settings = replace(settings, payload=read_payload_options(document, settings.payload), **changes)
    _check_together(settings, secrets)
    return settings, secrets


def _no_url() -> str:
    raise BadContent('The destination needs a "url".')


def _line(value: Any, place: str) -> str:
    text = expect_text(value, place)
    if _CONTROL.search(text):
        raise BadContent(f"{place}: it holds a line break or another control character.")
    return text


def _with_auth(secrets: Secrets, value: Any) -> Secrets:
    """The API shows a stored password or token as null, so null here keeps it."""
    auth = expect_object(value or {}, "auth", ("username", "password", "bearer"))
    cleared = replace(secrets, username=None, password=None, bearer=None)
    if not auth:
        return cleared
    if set(auth) == {"bearer"} and (bearer := auth["bearer"] or secrets.bearer):
        return replace(cleared, bearer=_line(bearer, "auth.bearer").strip())
    password = secrets.password if auth.get("password") is None else auth["password"]
    if "bearer" in auth or auth.get("username") is None or password is None:
        raise BadContent('auth: give either {"username": …, "password": …} or {"bearer": …}.')
    return replace(
        cleared, username=_line(auth["username"], "auth.username"), password=_line(password, "auth.password")
    )


def _headers(value: Any, stored: dict[str, str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, text in expect_object(value, "headers").items():
        if not _HEADER_NAME.fullmatch(name):
            raise BadContent(f"headers: {quoted(name)} is no header name. Use letters, digits and hyphens.")
        if _OWN_HEADERS.fullmatch(name):
            raise BadContent(f"headers: formrelay sets {quoted(name)} itself. Remove it.")
        if name.lower() in map(str.lower, headers):
            raise BadContent(f"headers: {quoted(name)} is there twice.")
        headers[name] = _line(stored.get(name) if text is None else text, f"headers.{name}").strip()
    return headers


def _check_together(settings: DestinationSettings, secrets: Secrets) -> None:
    if is_ftp(settings.url):
        if settings.kind == "trigger":
            raise BadContent("A trigger is a GET, so its URL must start with https:// or http://.")
        if secrets.bearer or secrets.headers:
            raise BadContent('FTP has no bearer tokens or headers. Use "auth" with a username and password.')
        return
    if settings.attach_files:
        raise BadContent('"attach_files" is for FTP. Over HTTP the payload has a link to each file.')
    if ":" in (secrets.username or ""):
        raise BadContent('auth.username: HTTP cannot send a username that holds ":".')
    if (secrets.bearer or secrets.username is not None) and "authorization" in map(str.lower, secrets.headers):
        raise BadContent('There is both "auth" and an Authorization header. Give one of them.')
