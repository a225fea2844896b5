"""A destination's fields as flags. The server checks the values, so that both ways in give the same messages."""

import sys
from typing import Annotated, Any

import typer

from formrelay.base.errors import BadContent
from formrelay.cli.client import given
from formrelay.cli.flags import flag, listed, switch

Format = Annotated[str | None, flag("The payload's format. Default: json.", "json|xml")]
Data = Annotated[str | None, flag("What the payload holds. Default: compact.", "compact|full|simple")]
Version = Annotated[str | None, flag("The payload's version. Default: latest.", "1|2|latest")]
When = Annotated[str | None, flag("Only submissions that match, such as 'status.unsafe'.", "condition")]
Only = Annotated[list[str] | None, flag("Send these questions and no others.", "key,...")]
RbrLink = Annotated[bool | None, switch("--rbr-link/--no-rbr-link", "Add links to the report by respondent.")]


def read_fields(
    when: When = None,
    kind: Annotated[str | None, flag("Push the data (default), or announce it with a GET.", "sender|trigger")] = None,
    events: Annotated[list[str] | None, flag("Of created, modified and deleted. Default: all.", "event,...")] = None,
    format: Format = None,
    data: Data = None,
    version: Version = None,
    only: Only = None,
    rbr_link: RbrLink = None,
    username: Annotated[str | None, flag("For Basic authentication or FTP.")] = None,
    password: Annotated[str | None, flag("Its password. With -, it is read from standard input.")] = None,
    bearer: Annotated[str | None, flag("A bearer token to send. With -, it is read from standard input.")] = None,
    header: Annotated[
        list[str] | None, flag("An extra header. Repeatable. With no value, it is removed.", "name: value")
    ] = None,
    timeout: Annotated[str | None, flag("How long an attempt may take. Default: 30.", "seconds")] = None,
    retry: Annotated[list[str] | None, flag("Waits that replace the retry schedule.", "seconds,...")] = None,
    rate: Annotated[str | None, flag("At most this many attempts a second.", "n")] = None,
    attach_files: Annotated[
        bool | None, switch("--attach-files/--no-attach-files", "FTP: upload the submission's files too.")
    ] = None,
    rename: Annotated[
        bool | None, switch("--rename/--no-rename", "FTP: upload under a hidden name, then rename. Default: yes.")
    ] = None,
) -> dict[str, Any]:
    """Only the fields that were given."""
    auth = given({"username": username, "password": _secret(password, "Password"), "bearer": _secret(bearer, "Token")})
    return given(
        {
            "when": when,
            "kind": kind,
            "events": listed(events),
            "format": format,
            "data": data,
            "version": version,
            "only": listed(only),
            "rbr_link": rbr_link,
            "auth": auth or None,
            "headers": dict(map(_header, header)) if header else None,
            "timeout": timeout,
            "retry": listed(retry),
            "rate": rate,
            "attach_files": attach_files,
            "rename": rename,
        }
    )


def on_top_of(stored: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """The API replaces `headers` and `auth` whole, but one flag should change one thing. A null keeps a secret."""
    merged = dict(fields)
    if "headers" in fields:
        named = {name.lower() for name in fields["headers"]}
        kept = {name: None for name in stored.get("headers", ()) if name.lower() not in named}
        merged["headers"] = kept | {name: value for name, value in fields["headers"].items() if value}
    if set(fields.get("auth", ())) == {"password"} and "username" in (stored.get("auth") or ()):
        merged["auth"] = stored["auth"] | fields["auth"]
    return merged


def _secret(value: str | None, prompt: str) -> str | None:
    if value != "-":
        return value
    return str(typer.prompt(prompt, hide_input=True, err=True) if sys.stdin.isatty() else input())


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        # The text is not repeated, because it may be a secret.
        raise BadContent("--header: put a colon between name and value, as in --header 'X-Api-Key: 123'.")
    return name.strip(), value.strip()
