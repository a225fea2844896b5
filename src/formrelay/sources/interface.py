"""What a tool provides: its form's versions, pages of its records with a cursor, and each record with its files."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.record import Record
from formrelay.formats.xforms.matching import Node
from formrelay.forms.model import Form, Question

if TYPE_CHECKING:
    from formrelay.sources.client import ToolClient


class ToolError(BadContent):
    """A tool did not give what was asked. Unless it is of a kind below, the same request may succeed later."""


class Refused(ToolError):
    """The tool does not accept the credentials."""


class NotPermitted(Refused):
    """The tool knows the account, but does not show it this."""


class Missing(ToolError):
    """The tool says that there is no such thing."""


class Unobtainable(ToolError):
    """It cannot be had until somebody changes something, such as a limit or the address rule."""


class Credential(Struct, frozen=True):
    name: str  # in a source's `auth`
    label: str
    variable: str  # where `formrelay pull` reads it
    hint: str = ""
    is_secret: bool = True  # typed unseen. No credential is ever shown again
    keeps_spaces: bool = False  # at its ends, as a password may have them


class Address(Struct, frozen=True):
    url: str  # of the form in the tool's API
    form_key: str  # the tool's id for the form


class RemoteFile(Struct, frozen=True):
    name: str
    url: str
    type: str | None = None


class RemoteForm(Struct, frozen=True):
    stamp: str  # changes with the deployed version and its media
    sees_all: bool = True  # the account is shown every record


class RemoteVersion(Struct, frozen=True):
    file_name: str
    content: bytes
    media: Sequence[RemoteFile]  # of several with one name, the first that the tool still has counts
    warning: str | None = None


class Entry(Struct, frozen=True):
    """A record in a listing."""

    key: str  # the tool's id for it, which no edit changes
    stamp: str  # changes whenever the record, its files or its review state do
    data: Any  # for `Connection.fetch`
    files: int = 0
    deleted: bool = False


class Page(Struct, frozen=True):
    entries: Sequence[Entry]
    cursor: str | None  # where a later listing starts, once this page and those before it are stored
    total: int | None = None  # the entries on all pages
    complete: bool = True  # false if the listing may have left records out


class Parsed(Struct, frozen=True):
    """A record that has not met a form yet."""

    version: str | None  # what the tool calls the version that it was made on
    nodes: Callable[[], Sequence[Node]]
    read: Callable[[Form], Record]  # with the review state, and with the `url` of each file that the tool has
    other_keys: Sequence[str]  # that it has, besides its key, when it comes in another way
    editor: str | None = None  # who made its last edit, if the tool says
    reviewer: str | None = None


class Fetched(Struct, frozen=True):
    body: bytes
    content_type: str
    parse: Callable[[], Parsed]  # may take long, so it is called in a thread
    files: Sequence[RemoteFile]
    files_stamp: str  # changes when one of those files may have other content


class Connection(ABC):
    """One round's requests for one form. `form` is called first."""

    def __init__(self, client: "ToolClient", auth: Mapping[str, str], limits: Limits) -> None:
        self.client = client
        self.auth = auth
        self.limits = limits

    @abstractmethod
    async def form(self) -> RemoteForm:
        """Check the credentials and the form, with one request."""

    @abstractmethod
    async def versions(self) -> list[str]:
        """What the tool calls each deployed version, oldest first. The last is the current one."""

    @abstractmethod
    async def version(self, name: str) -> RemoteVersion: ...

    @abstractmethod
    def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """List records, oldest first: all of them, or with a cursor those that can cheaply be seen to have changed."""

    @abstractmethod
    async def fetch(self, entry: Entry, *, is_known: bool) -> Fetched:
        """Get a record. Who changed it matters only if it `is_known`."""

    @abstractmethod
    async def has(self, key: str) -> bool:
        """Ask for one record itself, since a listing is not proof enough for a deletion."""


class Tool(ABC):
    name: str  # a source's `type`, and the command after `formrelay pull`
    title: str
    example_url: str
    key_name: str  # what the tool calls a record's key
    credentials: tuple[Credential, ...]
    check_credentials: str  # the advice when they are refused
    review_question: Question  # the last question of each version
    has_unique_keys: bool  # no submission that came from elsewhere can have one of its keys by chance
    connection: type[Connection]

    @abstractmethod
    def locate(self, url: str) -> Address | None:
        """The form that an address names, as in a browser or in the tool's API. None if it is not this tool's."""
