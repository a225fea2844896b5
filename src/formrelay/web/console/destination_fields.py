"""Between a destination and the boxes of its page."""

from typing import Any

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.base.errors import BadContent, quoted
from formrelay.destinations.settings import DestinationSettings
from formrelay.forms.model import Form
from formrelay.web.console.posted import Fields

_NO_RETRIES = "none"
_TEXTS = ("url", "kind", "format", "data", "version", "timeout", "rate")
_TICKS = ("rbr_link", "attach_files", "rename")


def as_fields(destination: ShownDestination | None, form: Form) -> Fields:
    """What the boxes hold before anything is typed. Questions go by number, since a browser may respell a key."""
    settings = destination.settings if destination else DestinationSettings("")
    values = {
        name: getattr(settings if hasattr(settings, name) else settings.payload, name) for name in _TEXTS + _TICKS
    }
    pairs = [(name, str(value)) for name, value in values.items() if value]
    pairs += [("events", event) for event in settings.events]
    pairs += [("only", str(form.by_key[key].id)) for key in settings.payload.only or () if key in form.by_key]
    if settings.retry is not None:
        pairs.append(("retry", ", ".join(str(wait).removesuffix(".0") for wait in settings.retry) or _NO_RETRIES))
    if destination:
        auth = "bearer" if destination.has_bearer else "" if destination.username is None else "password"
        pairs += [("when", destination.when), ("auth", auth), ("username", destination.username or "")]
        for name in destination.header_names:
            pairs += [("header_name", name), ("header_value", "")]
    return Fields([(name, value.removesuffix(".0") if name in ("timeout", "rate") else value) for name, value in pairs])


def typed_condition(fields: Fields) -> str:
    return fields.text("when").replace("\r\n", "\n")


def typed_headers(fields: Fields) -> list[tuple[str, str]]:
    rows = zip(fields.all("header_name"), fields.all("header_value"), strict=False)
    return [(name.strip(), value.strip()) for name, value in rows if name.strip()]


def request_shape(fields: Fields, form: Form) -> dict[str, Any]:
    """Those of the API's fields that a preview needs."""
    keys = {str(question.id): question.key for question in form.reading_order}
    if not keys.keys() >= set(fields.all("only")):
        raise BadContent(
            "A question that was ticked is not in the form's newest version. Check the ticks and save again."
        )
    return {
        **{name: fields.text(name) or None for name in _TEXTS},
        **{name: bool(fields.text(name)) for name in _TICKS},
        "only": [keys[number] for number in fields.all("only")] or None,
    }


def as_document(fields: Fields, form: Form, stored: ShownDestination | None) -> dict[str, Any]:
    """As the API takes it. A secret that is left blank is null, which keeps the stored one."""
    retry = fields.text("retry").lower()
    return request_shape(fields, form) | {
        "when": typed_condition(fields),
        "events": fields.all("events"),
        "retry": [] if retry == _NO_RETRIES else retry.replace(",", " ").replace(";", " ").split() or None,
        "auth": _auth(fields, stored),
        "headers": _headers(fields, stored.header_names if stored else ()),
    }


def _auth(fields: Fields, stored: ShownDestination | None) -> dict[str, str | None] | None:
    if fields.text("auth") == "bearer":
        if not fields.text("bearer") and not (stored and stored.has_bearer):
            raise BadContent("Type the bearer token, or choose another way to sign in to the receiver.")
        return {"bearer": fields.text("bearer") or None}
    if fields.text("auth") == "password":
        blank = None if stored and stored.username is not None else ""
        return {"username": fields.text("username"), "password": fields.exact("password") or blank}
    return None


def _headers(fields: Fields, stored: tuple[str, ...]) -> dict[str, str | None]:
    headers: dict[str, str | None] = {}
    for name, value in typed_headers(fields):
        if name in headers:
            raise BadContent(f"The header {quoted(name)} is there twice.")
        if not value and name not in stored:
            raise BadContent(f"The header {quoted(name)} needs a value.")
        headers[name] = value or None
    return headers
