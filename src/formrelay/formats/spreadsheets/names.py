"""Finds the part of a form that a heading or cell names: by the exact spelling first, and then by looser ones."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from formrelay.base.errors import BadContent, quoted
from formrelay.forms.model import Column, Option, Question
from formrelay.forms.values import as_decimal

Part = TypeVar("Part", Question, Option, Column)
Spelling = Callable[[str], Hashable]


class Ambiguous(BadContent):
    """A heading or cell has several meanings, so it cannot even be kept as it was written."""


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def unspaced(name: str) -> str:
    return re.sub(r"[\s_]", "", folded(name))


def bare(label: str) -> str:
    """A label without markup, references, punctuation and spaces, which tools write in different ways."""
    return "".join(each for each in re.sub(r"<[^<>]*>|\$\{[^{}]*\}", "", folded(label)) if _is_kept(each))


def _is_kept(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMNS"


def _by_value(name: str) -> Hashable:
    """A name as a number if it is one, because a spreadsheet turns the choice `01` into `1`."""
    number = as_decimal(name)
    return name if number is None else number


HEADING_SPELLINGS: tuple[Spelling, ...] = (str, folded, unspaced)
CHOICE_SPELLINGS: tuple[Spelling, ...] = (str, folded, _by_value)


class Names(Generic[Part]):
    """Parts of a form by key or text. At each spelling a key goes before a text, unless `text_first`."""

    def __init__(self, parts: Sequence[Part], spellings: Sequence[Spelling], *, text_first: bool = False) -> None:
        self._indexes: list[tuple[Spelling, dict[Hashable, list[Part]]]] = []
        for spelling in spellings:
            for attribute in ("text", "key") if text_first else ("key", "text"):
                index: dict[Hashable, list[Part]] = {}
                for part in parts:
                    index.setdefault(spelling(getattr(part, attribute)), []).append(part)
                self._indexes.append((spelling, index))

    def find(self, name: str) -> Part | None:
        for spelling, index in self._indexes:
            match index.get(spelling(name), []):
                case [part]:
                    return part
                case [first, second, *_]:
                    raise Ambiguous(
                        f"{quoted(name)} could be {quoted(first.key)} or {quoted(second.key)}. Write the exact key."
                    )
        return None
