"""A file that came with a request and is not stored yet."""

import hashlib
import secrets
from pathlib import Path

from msgspec import Struct, field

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
