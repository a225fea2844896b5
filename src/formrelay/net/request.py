"""An HTTP request. It is apart from the client, which is slow to import, so that the command line can load types."""

from collections.abc import AsyncIterable

from msgspec import Struct


class HttpRequest(Struct, frozen=True):
    method: str
    url: str  # percent-encoded, with an ASCII host and no credentials. It is sent byte for byte
    headers: dict[str, str]
    body: bytes | AsyncIterable[bytes] | None  # it may be read twice. Unless it is `Packed`, give its Content-Length
    timeout: float  # seconds for the whole attempt
    keeps_content: bool = False  # the outcome holds the reply's first 64 KiB as `content`
