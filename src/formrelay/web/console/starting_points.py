"""The first step of a new destination: choosing what to connect, among the starting points that the types offer."""

from typing import NamedTuple
from urllib.parse import urlsplit

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.base.errors import BadContent
from formrelay.destinations import registry
from formrelay.destinations.interface import AnyType, Group, StartingPoint
from formrelay.destinations.settings import Settings
from formrelay.forms.model import Form
from formrelay.web.console.destination_fields import URL_UNTIL_TYPED, as_fields
from formrelay.web.console.posted import Fields


class GroupWords(NamedTuple):
    title: str
    summary: str
    address: str  # the label of the URL's box
    address_hint: str
    signs_in: bool = False  # its receivers nearly always need an account


GROUPS: dict[Group, GroupWords] = {
    "database": GroupWords(
        "A database",
        "Tables that stay in step, for dashboards and analysis.",
        "Address of the database",
        "The server, then a slash and the name of the database.",
        signs_in=True,
    ),
    "chat": GroupWords(
        "A chat",
        "A message in a channel for each new submission.",
        "Webhook address",
        "Anyone who has this address can post to the channel, so do not share it.",
    ),
    "email": GroupWords(
        "An email",
        "The answers, in the inbox of people who must act.",
        "Email addresses",
        "Up to 20, with commas between them.",
    ),
    "folder": GroupWords(
        "A folder",
        "The answers and photos as files on a server.",
        "Address of the folder",
        "The server or bucket, then a slash and the folder.",
        signs_in=True,
    ),
    "api": GroupWords(
        "An API",
        "A request to another system for each change.",
        "URL",
        "It may hold {RespondentID}, {SurveyID} and {SubmissionID}.",
    ),
}


class Start(NamedTuple):
    point: StartingPoint
    type: AnyType

    @property
    def example(self) -> str:
        return str(self.point.fields["url"])


class AddressBox(NamedTuple):
    label: str
    hint: str
    example: str


_OWN_SYSTEM = StartingPoint(
    "own",
    "Your own system",
    "api",
    {"url": URL_UNTIL_TYPED},
    "It gets formrelay's payload, or what your template says.",
)
STARTS = {
    start.point.name: start
    for start in (
        Start(_OWN_SYSTEM, registry.find(URL_UNTIL_TYPED)),
        *(Start(point, own) for own in registry.TYPES.values() for point in own.starting_points),
    )
}


def by_group() -> list[tuple[GroupWords, list[StartingPoint]]]:
    points = [start.point for start in STARTS.values()]
    grouped = ((words, [each for each in points if each.group == group]) for group, words in GROUPS.items())
    return [(words, own) for words, own in grouped if own]


def first_fields(start: Start, form: Form) -> Fields:
    """What the controls hold at first. The example's URL is there only if it has parts that must be kept."""
    own, url = start.type, start.example if "?" in start.example or "{{" in start.example else ""
    values = {name: field.default for name, field in own.fields.items()} | {"auth": None} | start.point.fields
    method = next(iter(own.auth_methods), None) if GROUPS[start.point.group].signs_in else None
    return as_fields(ShownDestination(0, 0, 0, 0, own, Settings(url=url, kind=own.kind), "", values, method), form)


def address_box(own: AnyType, start: Start | None) -> AddressBox:
    """How to ask for the URL: as the starting point does or, without one, as the type's first does."""
    start = start or next((each for each in STARTS.values() if each.type is own), None)
    if start is None:
        words = GROUPS["api"]
        return AddressBox(words.address, words.address_hint, f"{next(iter(own.ports))}://example.org/")
    words = GROUPS[start.point.group]
    return AddressBox(words.address, words.address_hint, start.example)


def check_replaced(start: Start, url: str) -> None:
    """Refuse the made-up server of a filled-in example, which could belong to a stranger."""
    host = urlsplit(start.example).netloc
    if "example" in host and f"//{host}/" in url:
        raise BadContent(f"url: {host} is only an example. Put the name of your own server in its place.")
