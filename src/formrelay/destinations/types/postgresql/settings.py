"""The settings of a PostgreSQL destination, and what its URL says."""

import ssl
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from formrelay.base.errors import BadContent, quoted
from formrelay.destinations.events import EVENTS, Event
from formrelay.destinations.settings import SIGN_IN, Lines, PasswordSecrets, Setting, Settings
from formrelay.payloads.tables.layout import LONGEST_MAIN_NAME, main_name
from formrelay.payloads.tables.names import LONGEST_NAME

PORT = 5432

_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_EXAMPLE = "postgresql://user:password@db.example.org/database"


class TableSettings(Settings, frozen=True, kw_only=True):
    events: tuple[Event, ...] = EVENTS  # the tables stay true only if they get every event
    parallel: int = 1  # one transaction at a time writes to them
    schema: Annotated[
        str | None,
        Setting("Schema", "The schema of the tables. It is made if it is missing.", if_blank="The account's default"),
    ] = None
    table: Annotated[
        str | None,
        Setting("Table", "The name of the main table. The others start with it.", if_blank="The form's key"),
    ] = None
    ca: Annotated[
        Lines | None,
        Setting(
            "Certificate authority",
            "A PEM certificate, for a host that uses its own authority.",
            SIGN_IN,
            if_blank="This server's authorities",
            in_copy=False,
        ),
    ] = None


class Address(NamedTuple):
    host: str
    port: int
    database: str  # empty for the one that is named after the user
    ssl_mode: str | None


def address_of(url: str) -> Address:
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    return Address(host, parts.port or PORT, unquote(parts.path[1:]), dict(parse_qsl(parts.query)).get("sslmode"))


def check(settings: TableSettings, secrets: PasswordSecrets) -> None:
    _check_url(settings.url)
    if not secrets.username:
        raise BadContent(f'The database needs a user. Write the URL like {_EXAMPLE}, or give "auth".')
    if settings.schema is not None and not 0 < len(settings.schema.encode()) <= LONGEST_NAME:
        raise BadContent(f"schema: a name in PostgreSQL has 1 to {LONGEST_NAME} bytes.")
    if settings.table is not None and (not settings.table or settings.table != main_name(settings.table)):
        raise BadContent(
            f"table: {quoted(settings.table)} is not a plain name. Use up to {LONGEST_MAIN_NAME} lower-case letters, "
            f"digits and _, such as {quoted(main_name(settings.table or 'answers'))}. "
            'A schema goes in "schema".'
        )
    if settings.ca is not None:
        _check_certificate(settings.ca)


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if "@" in parts.path + parts.query:  # a password has spilled, so no message may repeat a part of the URL
        raise BadContent("url: write / ? @ in a password or a database's name as %2F %3F %40.")
    if "/" in parts.path[1:] or "{" in url or "\0" in unquote(parts.path):
        raise BadContent(f"url: it must end with the name of one database, like {_EXAMPLE}.")
    parameters = parse_qsl(parts.query, keep_blank_values=True)
    for name, value in parameters:
        if name != "sslmode":
            raise BadContent(f"url: the parameter {quoted(name)} is not accepted, only sslmode. Remove it.")
        if value not in _SSL_MODES or len(parameters) > 1 == len(dict(parameters)):
            raise BadContent(f"url: give sslmode once, as one of {', '.join(_SSL_MODES)}.")


def _check_certificate(pem: str) -> None:
    if "PRIVATE KEY" in pem:
        raise BadContent("ca: it holds a private key. Give only the authority's certificate.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    except (ssl.SSLError, ValueError):
        raise BadContent("ca: expected a PEM certificate, which starts with -----BEGIN CERTIFICATE-----.") from None
