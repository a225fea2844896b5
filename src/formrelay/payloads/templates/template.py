"""A template as a destination declares it, and what comes out of it."""

from typing import Literal, NamedTuple

from msgspec import Struct

from formrelay.base.errors import BadContent

Format = Literal["json", "xml", "form", "text", "url", "path"]
"""`text` and `path` escape nothing: their user does, piece by piece. `url` cannot hold `{% %}`."""

MOST_BYTES = 10 * 1024 * 1024  # of a filled template


class Template(Struct, frozen=True):
    """One template in a destination's settings."""

    place: str  # the setting's name, which begins each message about it
    source: str
    format: Format = "text"
    has_answers: bool = True  # false if it is for a deletion, whose answers may be erased


class Piece(NamedTuple):
    """A part of a filled template."""

    text: str
    is_value: bool  # printed by `{{ }}`, so it may hold anything. Otherwise it is the template's own text


class TemplateFault(BadContent):
    """A template cannot be read or filled. The message may be logged, so it holds no answer."""

    def __init__(self, reason: str, line: int | None = None, place: str = "") -> None:
        super().__init__(f"{place}: line {line}: {reason}" if line else f"{place}: {reason}")
        self.reason, self.line = reason, line


class OverBudget(TemplateFault):
    """A template needs more work, memory or output than it may have."""


class NotWellFormed(TemplateFault):
    """A filled template is not valid in its format."""


class BadSegment(TemplateFault):
    """A value would remove a segment from a URL's path."""
