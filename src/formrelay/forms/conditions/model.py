"""A condition as it is stored. Each `start` and `end` is a slice of the text that the user wrote."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from formrelay.forms.model import Reference

COMPLETED = Reference("")  # no question has a blank key

Connective = Literal["AND", "OR", "NOT"]
Quantifier = Literal["ANY", "ALL", "COUNT"]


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
    """A reference alone, a comparison, or a question about a repeat's entries. `<>` is stored as `==` and `NOT`."""

    subject: Mention
    operator: str | None = None  # ==, <, <=, >, >=, LIKE or RLIKE
    operand: Mention | Number | Text | None = None
    quantifier: Quantifier | None = None  # then the subject is a repeat
    inner: "Steps" = ()  # what ANY or ALL asks of each entry


Steps = tuple[Check | Connective, ...]  # in postfix order, which keeps the checks in the order of the text


class Condition(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    steps: Steps = ()

    @property
    def checks(self) -> list[Check]:
        """Every check, also those inside ANY and ALL."""
        return [check for check, _ in each_check(self.steps)]


def each_check(steps: Steps, within: tuple[str, ...] = ()) -> Iterator[tuple[Check, tuple[str, ...]]]:
    """Each check in the order of the text, with the repeats of the ANYs and ALLs around it."""
    for step in steps:
        if isinstance(step, Check):
            yield step, within
            yield from each_check(step.inner, (*within, step.subject.reference.question))
