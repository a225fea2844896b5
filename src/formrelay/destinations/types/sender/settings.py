"""A sender's settings, and the request that they give each event."""

import re
from typing import Annotated, Literal, NamedTuple

from formrelay.base.errors import BadContent
from formrelay.destinations import urls
from formrelay.destinations.events import Event
from formrelay.destinations.settings import Lines, PayloadSettings, Setting
from formrelay.destinations.webhooks import normal_url, origin_of, read_own_url
from formrelay.payloads.templates import Template

Method = Literal["POST", "PUT", "PATCH", "DELETE", "GET"]

_METHODS = tuple((method, method) for method in ("POST", "PUT", "PATCH", "DELETE", "GET"))
_WITHOUT_BODY = ("DELETE", "GET")
_TAG = re.compile(r"\{\{(?!\w+ID\}\})")  # {{SurveyID}} is a placeholder between plain braces
_PLACEHOLDERS = {"{SurveyID}": "form.id", "{RespondentID}": "submission.number", "{SubmissionID}": "submission.id"}
_WHOLE_TAG = re.compile(_TAG.pattern + r".*?(\}\}|\Z)")


def _override(inside: str, what: str, part: str) -> Setting:
    """The setting for one part of `on_modified` or `on_deleted`."""
    label, more = {
        "method": ("Method", ""),
        "url": ("Address", " It is on the same host, so a path is enough."),
        "body": ("Template", ""),
    }[part]
    return Setting(
        f"{label} for {what}",
        f"Another {'URL' if part == 'url' else part} for {what}.{more}",
        "Edits and deletions",
        choices=(("", "The same"), *_METHODS) if part == "method" else (),
        unit="" if part == "body" else part,
        inside=inside,
        is_template=part != "method",
    )


class SenderSettings(PayloadSettings, frozen=True, kw_only=True):
    format: Annotated[
        Literal["json", "xml", "form", "text"],
        Setting(
            "Format",
            "The format of the payload or the body. Only a template can be form or text.",
            choices=(
                ("json", "JSON"),
                ("xml", "XML"),
                ("form", "Web form (template only)"),
                ("text", "Plain text (template only)"),
            ),
        ),
    ] = "json"  # type: ignore[assignment]
    method: Annotated[
        Method, Setting("Method", "POST, PUT, PATCH, DELETE or GET.", choices=_METHODS, unit="method")
    ] = "POST"
    body: Annotated[
        Lines | None,
        Setting(
            "Body template",
            "A template for the request's body, in Jinja syntax. Without one, the payload is sent. "
            "With one, deletions are sent only if they have their own method, URL or body.",
            if_blank="None: the payload",
            is_template=True,
            replaces=("data", "version", "rbr_link"),
        ),
    ] = None
    on_modified_method: Annotated[Method | None, _override("on_modified", "edits", "method")] = None
    on_modified_url: Annotated[str | None, _override("on_modified", "edits", "url")] = None
    on_modified_body: Annotated[Lines | None, _override("on_modified", "edits", "body")] = None
    on_deleted_method: Annotated[Method | None, _override("on_deleted", "deletions", "method")] = None
    on_deleted_url: Annotated[str | None, _override("on_deleted", "deletions", "url")] = None
    on_deleted_body: Annotated[Lines | None, _override("on_deleted", "deletions", "body")] = None

    def overrides(self, event: Event) -> tuple[Method | None, str | None, str | None]:
        """The method, URL and body that one event has in place of the others'."""
        if event == "modified":
            return self.on_modified_method, self.on_modified_url, self.on_modified_body
        if event == "deleted":
            return self.on_deleted_method, self.on_deleted_url, self.on_deleted_body
        return None, None, None


class Plan(NamedTuple):
    """The request for one event, before a submission fills it."""

    method: Method
    url: Template | str
    body: Template | None
    has_payload: bool


def plan_for(settings: SenderSettings, event: Event) -> Plan:
    own_method, own_url, own_body = settings.overrides(event)
    method, is_deletion = own_method or settings.method, event == "deleted"

    def place(name: str, own: str | None) -> str:
        return f"on_{event}.{name}" if own or is_deletion else name

    url = normal_url(full_url(settings.url, own_url))
    body = own_body or (None if own_method in _WITHOUT_BODY else settings.body)
    return Plan(
        method,
        Template(place("url", own_url), _as_template(url), "url", not is_deletion) if _TAG.search(url) else url,
        Template(place("body", own_body), body, settings.format, not is_deletion) if body else None,
        not body and method not in _WITHOUT_BODY,
    )


def full_url(url: str, own: str | None) -> str:
    """An event's own URL, which may be only a path or only a query."""
    own = (own or url).strip()
    if own.startswith("/"):
        return origin_of(url) + own
    return url.partition("?")[0] + own if own.startswith("?") else own


def read_templated_url(text: str) -> urls.TypedUrl:
    """Check a URL whose path and query may hold `{{ }}`, and take the credentials out of it."""
    if not (first := _TAG.search(text)):
        return urls.read_url(text)
    head, rest = text[: first.start()], text[first.start() :]
    if not re.search(r"//[^/?]*[/?]", head):
        raise BadContent("url: only its path and query may hold {{ }}. Its scheme, host and port may not.")
    urls.read_url(head + _WHOLE_TAG.sub(lambda tag: re.sub("[{}]", "_", tag[0]), rest))
    typed = urls.read_url(head)
    return typed._replace(url=typed.url + rest)


def check_own_urls(settings: SenderSettings) -> None:
    for place, own in (("on_modified.url", settings.on_modified_url), ("on_deleted.url", settings.on_deleted_url)):
        url = full_url(settings.url, own)
        if own and origin_of(read_own_url(url, place, read_templated_url)) != origin_of(settings.url):
            raise BadContent(f"{place}: it must have the scheme, host and port of the destination's URL.")


def _as_template(url: str) -> str:
    for placeholder, name in _PLACEHOLDERS.items():
        url = url.replace(placeholder, "{{ " + name + " }}")
    return url
