"""How a sender's payload is shaped."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_bool, expect_list, expect_one_of, expect_text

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

    def check(self) -> None:
        if self.data == "simple" and self.format == "xml":
            raise BadContent('data: "simple" comes as JSON only. Use "compact" or "full" with XML.')

    def describe(self) -> str:
        version = "latest version" if self.version == "latest" else f"version {self.version}"
        return f"{self.format.upper()}, {self.data}, {version}"


_DEFAULTS = PayloadOptions()
_VERSIONS = {"1": 1, "2": 2, "latest": "latest"}


def _only(value: Any, place: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(expect_text(key, place) for key in expect_list(value, place)))
    if not keys:
        raise BadContent(f"{place}: name at least one question, or use null to send them all.")
    return keys


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "format": lambda value, place: expect_one_of(value, place, ("json", "xml")),
    "data": lambda value, place: expect_one_of(value, place, ("compact", "full", "simple")),
    "version": lambda value, place: _VERSIONS[expect_one_of(value, place, _VERSIONS)],
    "rbr_link": expect_bool,
    "only": _only,
}


def read_payload_options(given: Mapping[str, Any], options: PayloadOptions = _DEFAULTS) -> PayloadOptions:
    """Apply those of `given` that shape a payload. None gives an option its default again."""
    changes = {
        name: getattr(_DEFAULTS, name) if given[name] is None else read(given[name], name)
        for name, read in _READERS.items()
        if name in given
    }
    options = replace(options, **changes)
    options.check()
    return options
