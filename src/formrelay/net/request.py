"""What a transport is asked to send."""

from collections.abc import AsyncIterator, Callable, Sequence

from msgspec import Struct


class HttpRequest(Struct, frozen=True):
    method: str
    url: str  # percent-encoded, with an ASCII host and no credentials. It is sent byte for byte
    headers: dict[str, str]
    body: bytes | None
    timeout: float  # seconds for the whole attempt


class FtpFile(Struct, frozen=True):
    name: str
    content: Callable[[], AsyncIterator[bytes]]


class FtpRequest(Struct, frozen=True):
    url: str  # its path is the folder, from where the account signs in; `//in` starts at the server's root
    username: str | None
    password: str | None
    files: Sequence[FtpFile]  # uploaded in this order
    timeout: float  # seconds for the whole attempt
    rename: bool  # upload as `.<name>.part`, then rename
    remove: bool  # delete the files again, as a test send does
    channel: int | None  # requests with the same channel may share a connection
    make_folder: bool = False  # for a folder with placeholders. Elsewhere a missing folder is a mistake to report
