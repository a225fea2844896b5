"""An HTTP request. It is apart from the client, which is slow to import, so that the command line can load types."""

from msgspec import Struct

from formrelay.base.packed import Packed


class HttpRequest(Struct, frozen=True):
    method: str
    url: str  # percent-encoded, with an ASCII host and no credentials. It is sent byte for byte
    headers: dict[str, str]
    body: bytes | Packed | None
    timeout: float  # seconds for the whole attempt
