"""How a type of destination declares its settings and its secrets, and those that all types have.

A field that is annotated with a `Setting` becomes a member of the API's JSON, a flag of the command line and a control
in the console. Its Python type decides how it is read and shown: see `Shape`.
"""

from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Struct, structs

from formrelay.destinations.events import EVENTS, Event
from formrelay.payloads.options import PayloadOptions

QuestionKey = NewType("QuestionKey", str)
Lines = NewType("Lines", str)
"""Text that may have several lines, such as a template or a key. The command line reads it from `--NAME-file`."""

Shape = Literal["switch", "text", "lines", "number", "choice", "choices", "numbers", "questions", "headers"]
"""In order: bool, str, `Lines`, float or int, Literal; a tuple of a Literal, float or `QuestionKey`; dict[str, str]."""

DEFAULT_KIND = "sender"

# The console's folded sections that several types use, in their order on the page. A type may name others.
SHARED, SIGN_IN, TIMING = SECTIONS = "What is shared", "Sign-in", "Timing"

_A_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class Setting:
    """What people are told about one field, and the limits on its value."""

    label: str  # in the console
    help: str  # a sentence for the flag, the API's description and the console
    section: str = ""  # the console's folded section; empty for a setting that is always in view
    choices: tuple[tuple[Any, str], ...] = ()  # the console's text for each choice, in order; by default its value
    least: float = 0  # this and `most` bound a number
    most: float = 1e15
    unit: str = ""  # what the flag's help calls the value
    if_blank: str = "None"  # what the console shows for no value
    flag: str = ""  # the flag's name, if it is not the field's
    in_copy: bool = True  # a change of this setting changes what the receiver holds, so nothing stays confirmed
    visible: bool = False  # for a field of `Secrets` that its owner may read back, such as a username
    inside: str = ""  # the object that holds it in the API: `on_deleted_url` inside `on_deleted` is `on_deleted.url`
    is_template: bool = False  # the console offers values to insert into it
    replaces: tuple[str, ...] = ()  # settings that have no effect while this one has a value
    of_host: bool = False  # it is for one host, so it is not kept when the URL's host or port changes


EVENTS_SETTING = Setting("Send when a submission is", "The events to send.", unit="event", in_copy=False)


class Settings(Struct, frozen=True, kw_only=True):
    """The settings that every destination has. A type adds its own in a subclass."""

    url: str
    kind: str = DEFAULT_KIND  # chooses between types that share the URL's scheme
    unused: dict[str, Any] = {}  # the values of `DestinationType.also_accepts`
    template_keys: dict[str, dict[str, str]] = {}  # by template: the stable key of each question that it names
    name: Annotated[
        str | None,
        Setting("Name", "What lists and alerts call it. By default it is made from the host.", in_copy=False),
    ] = None
    events: Annotated[tuple[Event, ...], EVENTS_SETTING] = EVENTS
    only: Annotated[
        tuple[QuestionKey, ...] | None,
        Setting("Send only these questions", "Send these questions and no others.", SHARED, unit="key", if_blank="All"),
    ] = None
    timeout: Annotated[
        float,
        Setting(
            "Timeout",
            "How many seconds an attempt may take.",
            TIMING,
            least=0.001,
            most=300,
            unit="seconds",
            in_copy=False,
        ),
    ] = 30
    retry: Annotated[
        tuple[float, ...] | None,
        Setting(
            "Waits between attempts",
            "Waits in seconds that replace the retry schedule.",
            TIMING,
            most=_A_YEAR,
            unit="seconds",
            if_blank="The standard schedule",
            in_copy=False,
        ),
    ] = None
    rate: Annotated[
        float | None,
        Setting(
            "Rate",
            "At most this many attempts a second.",
            TIMING,
            least=0.00001,
            most=1_000_000,
            if_blank="No limit",
            in_copy=False,
        ),
    ] = None
    parallel: Annotated[
        int,
        Setting(
            "At the same time",
            "How many requests or uploads may be under way. Each submission's stay in order.",
            TIMING,
            least=1,
            most=100,
            in_copy=False,
        ),
    ] = 1


class PayloadSettings(Settings, frozen=True, kw_only=True):
    """The settings of a type that sends formrelay's own payload."""

    format: Annotated[
        Literal["json", "xml"], Setting("Format", "The payload's format.", choices=(("json", "JSON"), ("xml", "XML")))
    ] = "json"
    data: Annotated[
        Literal["compact", "full", "simple"],
        Setting(
            "Data format",
            "What the payload holds.",
            choices=(
                ("compact", "Compact: what was answered"),
                ("full", "Full: every question and option"),
                ("simple", "Simple: answers by key (JSON only)"),
            ),
        ),
    ] = "compact"
    version: Annotated[
        Literal[1, 2, "latest"],
        Setting(
            "Version",
            "The payload's version.",
            choices=(("latest", "Always the latest"), (2, "Use version 2"), (1, "Use version 1")),
        ),
    ] = "latest"
    rbr_link: Annotated[bool, Setting("Add links to the report", "Add links to the report by respondent.", SHARED)] = (
        False
    )

    @property
    def payload(self) -> PayloadOptions:
        return PayloadOptions(self.format, self.data, self.version, self.rbr_link, self.only)


class Secrets(Struct, frozen=True):
    """What is stored encrypted. Every destination has a signing secret, and a type adds its own in a subclass."""

    signing: str
    previous_signing: str | None = None
    previous_until: int = 0
    earlier_signing: tuple[tuple[str, int], ...] = ()  # those before the previous one, each with its end


class PasswordSecrets(Secrets, frozen=True, kw_only=True):
    """The secrets of a type that can sign in with `PASSWORD`."""

    username: Annotated[str | None, Setting("Username", "The name to sign in with.", SIGN_IN, visible=True)] = None
    password: Annotated[str | None, Setting("Password", "The password to sign in with.", SIGN_IN)] = None


class AuthMethod(Struct, frozen=True):
    """One way to sign in to a receiver: the fields of `Secrets` that the API takes together, as `auth`."""

    name: str
    label: str
    fields: tuple[str, ...]
    optional: tuple[str, ...] = ()  # those of `fields` that may be left out

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(name for name in self.fields if name not in self.optional)


PASSWORD = AuthMethod("password", "A username and password", ("username", "password"))


class Field(Struct, frozen=True):
    """One declared setting or secret, with all that follows from its annotation."""

    name: str
    setting: Setting
    annotation: Any
    shape: Shape
    default: Any  # None if it is required
    required: bool
    choices: dict[str, Any]  # each allowed value, by its text
    encrypted: bool

    @property
    def member(self) -> str:
        """Its name within the object that it is `inside`."""
        return self.name.removeprefix(f"{self.setting.inside}_")

    @property
    def place(self) -> str:
        """What the API's messages call it, after `auth.` if it is for signing in."""
        return f"{self.setting.inside}.{self.member}" if self.setting.inside else self.name

    @property
    def hidden(self) -> bool:
        """Whether the value is never shown again once it is stored."""
        return self.encrypted and not self.setting.visible


_SINGLE: dict[Any, Shape] = {
    bool: "switch",
    str: "text",
    Lines: "lines",
    float: "number",
    int: "number",
    Literal: "choice",
    dict: "headers",
}
_SEVERAL: dict[Any, Shape] = {Literal: "choices", float: "numbers", QuestionKey: "questions"}


def declared_fields(struct: type[Settings] | type[Secrets]) -> dict[str, Field]:
    hints = get_type_hints(struct, include_extras=True)
    declared = {}
    for field in structs.fields(struct):
        if get_origin(hints[field.name]) is not Annotated:
            continue
        annotation, setting = get_args(hints[field.name])
        value = get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation
        shapes, item = (_SEVERAL, get_args(value)[0]) if get_origin(value) is tuple else (_SINGLE, value)
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        declared[field.name] = Field(
            field.name,
            setting,
            annotation,
            shapes[get_origin(item) or item],
            None if field.required else default,
            field.required,
            {str(choice): choice for choice in get_args(item)} if get_origin(item) is Literal else {},
            encrypted=issubclass(struct, Secrets),
        )
    return declared
