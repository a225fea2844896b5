"""How a sender's payload is shaped."""

from typing import Literal

from msgspec import Struct

LATEST_VERSION = 2


class PayloadOptions(Struct, frozen=True):
    format: Literal["json", "xml"] = "json"
    data: Literal["compact", "full", "simple"] = "compact"
    version: Literal[1, 2, "latest"] = "latest"
    rbr_link: bool = False
    only: tuple[str, ...] | None = None

    @property
    def version_number(self) -> int:
        return LATEST_VERSION if self.version == "latest" else self.version

    @property
    def content_type(self) -> str:
        return f"application/{self.format}"
