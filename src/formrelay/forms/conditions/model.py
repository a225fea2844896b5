"""A condition as it is stored. Each `start` and `end` is a slice of the text that the user wrote."""

from typing import Literal

from msgspec import Struct

from formrelay.forms.model import Reference

COMPLETED = Reference("")  # no question has a blank key

Connective = Literal["AND", "OR", "NOT"]


class Mention(Struct, frozen=True, tag="part"):
    """A reference, and where its name is in the condition's text."""

    reference: Reference
    start: int
    end: int


class Number(Struct, frozen=True, tag="number"):
    digits: str


class Text(Struct, frozen=True, omit_defaults=True, tag="text"):
    text: str
    start: int
    end: int
    choice: str | None = None  # the key of the one choice that the text named, so that rewording it changes nothing


class Check(Struct, frozen=True, omit_defaults=True):
    """A reference alone, or a comparison. `<>` is stored as `==` and then `NOT`."""

    subject: Mention
    operator: str | None = None  # ==, <, <=, >, >=, LIKE or RLIKE
    operand: Mention | Number | Text | None = None


class Condition(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    steps: tuple[Check | Connective, ...] = ()  # in postfix order, which keeps the checks in the order of the text

    @property
    def checks(self) -> list[Check]:
        return [step for step in self.steps if isinstance(step, Check)]
