"""What a type of destination provides, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Protocol, TypeVar
from urllib.parse import urlsplit

from msgspec import Struct, field

from formrelay.base.caches import SizedCache
from formrelay.base.clock import Clock
from formrelay.base.limits import MIB, Limits
from formrelay.destinations import urls
from formrelay.destinations.events import Event
from formrelay.destinations.memory import Memory
from formrelay.destinations.retries import Result, RetrySchedule
from formrelay.destinations.settings import DEFAULT_KIND, AuthMethod, Field, Secrets, Settings, declared_fields
from formrelay.forms.answers import Revision
from formrelay.forms.model import Form
from formrelay.payloads.links import Links
from formrelay.payloads.templates import Template

if TYPE_CHECKING:
    from formrelay.net.mail import MailServer
    from formrelay.net.network import Network

_Settings = TypeVar("_Settings", bound=Settings)
_Secrets = TypeVar("_Secrets", bound=Secrets)

HIDDEN = "••••••••"
"""What a preview shows in place of a secret."""


class Origin(Struct, frozen=True):
    """What a type that `inspects_receiver` is told of a destination's form."""

    identity: str  # 32 hexadecimal digits that no other form of any installation has. A restore keeps them
    versions: Sequence[Form]  # newest first
    destinations: Mapping[int, Settings]  # all that the form has now, by id
    generation: int  # of this destination. It rises whenever all that its receiver has confirmed becomes void


class Target(Struct, Generic[_Settings, _Secrets], frozen=True):
    """A destination, for questions to its receiver that concern no submission."""

    destination_id: int  # 0 if it is not saved yet
    settings: _Settings
    secrets: _Secrets
    origin: Origin


class Inventory(Struct, frozen=True):
    """What a receiver says of its copy."""

    is_incomplete: bool = False  # it has lost something that it confirmed
    inherited: frozenset[int] = frozenset()  # the RespondentIDs that it holds from an earlier destination


class Message(Struct, Generic[_Settings, _Secrets], frozen=True):
    """One event of one submission, with all that is needed to send it to one destination."""

    id: str  # the delivery's, and the same at every attempt
    event: Event
    revision: Revision  # with all its answers: the type applies `only`
    settings: _Settings
    secrets: _Secrets
    links: Links
    test: bool = False
    large: bool = False  # work on its answers takes long enough to need a thread
    destination_id: int = 0  # 0 in the preview of a destination that is not saved
    owner_id: int = 0
    origin: Origin | None = None  # only for a type that `inspects_receiver`


class Preview(Struct, frozen=True):
    """What would be sent for a message, with no secret in it."""

    method: str
    url: str
    headers: dict[str, str] = {}
    body: bytes | None = None
    format: Literal["json", "xml", "text"] = "text"  # how the console indents the body


Group = Literal["database", "chat", "email", "folder", "api"]


class StartingPoint(Struct, frozen=True):
    """Something that an owner may want to connect, with the settings to begin from."""

    name: str  # unique among all types
    label: str
    group: Group
    fields: dict[str, Any] = {}  # as the API takes them, and with no secret. A `url` here is an example to replace
    hint: str = ""  # what the owner must fill in


class LimitReached(Struct, frozen=True):
    per_hour: int
    wait: int  # until there is a place again


class EmailLimit(Protocol):
    """Holds each owner to the operator's number of emails an hour."""

    async def take(self, owner_id: int) -> int | LimitReached:
        """Count an email before it is sent, and return its place."""

    async def give_back(self, owner_id: int, place: int) -> None:
        """Stop counting an email that is known not to have been sent."""


class Resources(Struct, frozen=True):
    """All of the running service that a type may use. It must open every connection through `network` or `mail`."""

    network: "Network"
    clock: Clock
    limits: Limits
    read_file: Callable[[str], AsyncIterator[bytes]]  # the content of an uploaded file, by its id
    make_pdf: Callable[[int, Revision], Awaitable[bytes]]  # the report, made in that owner's turn
    mail: "MailServer | None"  # if the operator has named one
    email_limit: EmailLimit
    memory: Memory
    cache: SizedCache[Any, Any] = field(
        default_factory=lambda: SizedCache(64 * MIB)
    )  # outlives sessions, not the process


class Session(ABC, Generic[_Settings, _Secrets]):
    """Sends during one run of a queue, and may keep a connection until it is closed.

    It makes one attempt at a time, whose messages are for one destination and for different submissions. Destinations
    that share a queue share its sessions, so the next attempt may have other settings and secrets.
    """

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    async def send(self, messages: Sequence[Message[_Settings, _Secrets]]) -> list[Result]:
        """Make one attempt at each message, and return a result for each, in their order.

        A failure of the receiver is a result. `Unavailable` means that this server has a passing fault, and is retried.
        Any other exception means that the messages can never be built, and fails them.
        """

    async def check_receiver(self, target: Target[_Settings, _Secrets]) -> None:
        """Raise `Conflict` if the receiver forbids saving a destination. It changes nothing there.

        A receiver that cannot be asked forbids nothing.
        """

    async def take_inventory(self, target: Target[_Settings, _Secrets], confirmed: int, *, dry_run: bool) -> Inventory:
        """Tell a backfill how the copy stands, which should hold at least `confirmed` submissions.

        Unless this is a `dry_run`, it may also make what the receiver needs to hold any.
        """
        return Inventory()

    async def close(self) -> None:
        """Release what the session has kept."""


class DestinationType(ABC, Generic[_Settings, _Secrets]):
    name: ClassVar[str]  # the API's `type`
    title: ClassVar[str]  # for people
    summary: ClassVar[str]  # one sentence on what it does
    ports: ClassVar[Mapping[str, tuple[int, ...]]]  # by scheme: the ports that need no --allow, the default first
    kind: ClassVar[str] = DEFAULT_KIND  # tells apart the types of one scheme
    schedule: ClassVar[RetrySchedule]
    success: ClassVar[str]  # completes "A test needs …"
    batch_size: ClassVar[int] = 1  # the most messages in one attempt
    shares_queue: ClassVar[bool] = True  # with the owner's other destinations that have the same `queue_name`
    starts_with_backfill: ClassVar[bool] = False
    inspects_receiver: ClassVar[bool] = False  # its sessions have `check_receiver` and `take_inventory`
    sends_history: ClassVar[bool] = (
        True  # whether imported submissions are sent unasked. If not, a backfill needs its count
    )
    auth_methods: ClassVar[tuple[AuthMethod, ...]] = ()
    also_accepts: ClassVar[
        tuple[str, ...]
    ] = ()  # other types' settings, which the API keeps and shows but does not use
    starting_points: ClassVar[tuple[StartingPoint, ...]] = ()
    settings_struct: type[_Settings]
    secrets_struct: type[_Secrets]

    @cached_property
    def fields(self) -> dict[str, Field]:
        return declared_fields(self.settings_struct) | declared_fields(self.secrets_struct)

    @cached_property
    def auth_fields(self) -> frozenset[str]:
        return frozenset(name for method in self.auth_methods for name in method.fields)

    @property
    def signs(self) -> bool:
        """Whether its receiver has any use for the signing secret. Signatures travel in HTTP headers."""
        return "https" in self.ports

    def with_scheme(self, typed: str) -> str:
        """The URL for an address that a person typed after choosing this type, and so perhaps with no scheme."""
        return typed

    def read_url(self, text: str) -> urls.TypedUrl:
        """Check a URL of one of this type's schemes, and take the credentials out of it."""
        return urls.read_url(text)

    def queue_url(self, url: str) -> str:
        """The same text for all spellings of a URL."""
        return urls.normal_url(url, self.ports[urls.scheme_of(url)][0])

    def host(self, url: str) -> str:
        """The same text for all URLs that may share the settings that are `of_host`."""
        return urls.host_of(self.queue_url(url))

    def queue_name(self, settings: _Settings) -> str:
        """An owner's destinations with the same name share a queue. It starts with one of this type's schemes."""
        return self.queue_url(settings.url)

    def dialled_urls(self, settings: _Settings) -> Sequence[str]:
        """The servers that the settings name. Saving holds each to the address rule."""
        return (self.queue_url(settings.url),)

    def sign_in_urls(self, secrets: _Secrets) -> Sequence[str]:
        """The other servers that signing in needs. Saving holds these to the address rule too."""
        return ()

    def receivers_of(self, secret: str, settings: _Settings, secrets: _Secrets) -> tuple[str | None, ...]:
        """The hosts that get the secret with this name. When they change, its owner must give it again."""
        return (self.host(settings.url) if self.fields[secret].setting.of_host else urlsplit(settings.url).hostname,)

    def check_available(self, resources: Resources) -> None:
        """Raise `BadContent` if the operator must do something before this server can send by this type."""

    def check(self, settings: _Settings, secrets: _Secrets) -> None:
        """Raise `BadContent` for values that are each valid but do not work together."""

    def check_form(self, settings: _Settings, versions: Sequence[Form], changed: Collection[str]) -> None:
        """Raise `BadContent` if one of the `changed` settings fits none of the form's versions, given newest first."""

    def templates(self, settings: _Settings) -> Sequence[Template]:
        """The templates in the settings. Saving checks them against the form, and ties them to its questions."""
        return ()

    def used_questions(self, settings: _Settings) -> tuple[str, ...]:
        """The stable keys of the questions that the settings name. A version that drops one is reported."""
        return *(settings.only or ()), *(key for keys in settings.template_keys.values() for key in keys.values())

    def with_defaults(self, settings: _Settings, form: Form) -> _Settings:
        """The settings as they are saved, with the defaults that depend on the form."""
        return settings

    def default_name(self, settings: _Settings) -> str:
        return urlsplit(settings.url).hostname or self.name

    def events(self, settings: _Settings) -> tuple[Event, ...]:
        """The events that are sent."""
        return settings.events

    def is_notification(self, settings: _Settings) -> bool:
        """Whether sending a message again does harm. Then a change of settings never makes a backfill repeat one."""
        return False

    def exclusive_place(self, settings: _Settings, secrets: _Secrets) -> tuple[Any, ...] | None:
        """Where its copy is, if no second destination may write there."""
        return None

    def can_tell_late(self, settings: _Settings) -> bool:
        """Whether its receiver can tell a message that arrives late from the newer ones that it has had.

        If not, a node that ends an attempt after it has lost the queue has the submission sent again.
        """
        return True

    def copy_identity(self, settings: _Settings, secrets: _Secrets) -> tuple[Any, ...]:
        """All that decides where a copy is and what it holds. When this changes, nothing counts as confirmed."""
        names = (name for name, field in self.fields.items() if field.setting.in_copy and not field.encrypted)
        return self.name, self.queue_name(settings), *(getattr(settings, name) for name in names)

    def describe(self, settings: _Settings) -> str:
        """A few words on what is sent, for lists."""
        return ""

    def describe_status(self, status: int) -> str:
        """A `Result.status`, for people."""
        return str(status)

    @abstractmethod
    def preview(self, message: Message[_Settings, _Secrets], resources: Resources) -> Preview:
        """What would be sent. It runs in a thread, and opens no connection."""

    @abstractmethod
    def open_session(self, resources: Resources) -> Session[_Settings, _Secrets]:
        """A session that has not connected yet."""


AnyType = DestinationType[Any, Any]
AnyMessage = Message[Any, Any]
AnyTarget = Target[Any, Any]
