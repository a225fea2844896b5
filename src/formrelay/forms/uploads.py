"""Files that came with a request and are not stored yet: parts of the request, or base64 inside its JSON."""

import base64
import hashlib
import mimetypes
import secrets
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import LongText, expect_object, expect_text, optional_text
from formrelay.forms.answers import File


class Upload(Struct, frozen=True):
    name: str
    type: str | None
    size: int
    digest: str  # the SHA-256 of the content, in hex
    content: bytes | Path  # a path is a scratch file in the data folder that lives as long as the request
    id: str = field(default_factory=lambda: secrets.token_hex(16))

    @classmethod
    def of(cls, name: str, content_type: str | None, content: bytes) -> "Upload":
        return cls(name, content_type, len(content), hashlib.sha256(content).hexdigest(), content)

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def as_answer(self) -> File:
        return File(name=self.name, type=self.type, size=self.size, id=self.id, digest=self.digest)


class InlineFile(LongText):
    """Text that looks like a file's content. Only the form can tell whether it is one, or an answer like any other."""

    @abstractmethod
    def keep(self, name: str, content_type: str, content: Iterable[bytes]) -> Upload:
        """Store the decoded content in a temporary file, for as long as the request lasts."""


def inline_upload(value: dict[str, Any], place: str) -> Upload:
    expect_object(value, place, ("name", "type", "base64"))
    name, text = optional_text(value.get("name"), f"{place}.name"), value["base64"]
    if name is None:
        raise BadContent(f'{place}: the file has no "name".')
    content_type = (
        optional_text(value.get("type"), f"{place}.type") or mimetypes.guess_type(name)[0] or "application/octet-stream"
    )
    try:
        if isinstance(text, InlineFile):
            return text.keep(name, content_type, decode_base64(text.pieces()))
        return Upload.of(name, content_type, b"".join(decode_base64([expect_text(text, f"{place}.base64")])))
    except ValueError as error:
        raise BadContent(f"{place}.base64: this is not base64 ({error}).") from None


def decode_base64(pieces: Iterable[str]) -> Iterator[bytes]:
    """Decode base64 piece by piece, ignoring white space. Raises `ValueError` for anything else."""
    held = b""
    for piece in pieces:
        held += "".join(piece.split()).encode("ascii")
        # The last group waits, since only the very last may be padded.
        whole = max(0, (len(held) - 1) // 4 * 4)
        if b"=" in held[:whole]:
            raise ValueError("it continues after its padding")
        yield base64.b64decode(held[:whole], validate=True)
        held = held[whole:]
    yield base64.b64decode(held, validate=True)
