"""One object of a survey's JSON, with its place for messages and its texts in the language asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from formrelay.base.errors import BadContent, quoted
from formrelay.base.exact_json import expect_list, expect_object, optional_text
from formrelay.formats.surveyjs.values import as_text, is_empty
from formrelay.forms.values import as_decimal


@dataclass(frozen=True)
class Element:
    members: dict[str, Any]
    place: str
    languages: tuple[str, ...]  # in lower case, the most wanted first
    headings: tuple[str, ...] = ()  # the titles of the page and the panels around it, within its repeat

    @property
    def type(self) -> str:
        return (self.string("type") or "").strip().lower()

    @property
    def name(self) -> str:
        name = self.string("name")
        if name is None:
            raise BadContent(f'{self.place}: the question has no "name". Give it one.')
        return name.strip()

    @property
    def value_name(self) -> str:
        return self.string("valueName") or self.name

    @property
    def title(self) -> str:
        return self.text("title") or self.text("label") or self.name

    def string(self, name: str) -> str | None:
        return optional_text(self.members.get(name), f"{self.place}: {name}")

    def flag(self, *names: str) -> bool:
        """Whether any of these properties is true. Many properties have an older name too."""
        return any(as_text(self.members.get(name)).lower() == "true" for name in names)

    def number(self, name: str) -> Decimal | None:
        if (text := self.string(name)) is None:
            return None
        number = as_decimal(text)
        if number is None or abs(number.adjusted()) > 20:
            raise BadContent(f"{self.place}: {name}: expected a number of up to 20 digits, but got {quoted(text)}.")
        return number

    def text(self, name: str) -> str | None:
        """A text that may be localised."""
        value = self.members.get(name)
        if isinstance(value, dict):
            texts = {language.lower(): text for language, text in value.items() if not is_empty(text)}
            value = next((texts[each] for each in (*self.languages, *texts) if each in texts), None)
        return None if is_empty(value) else as_text(value)

    def with_members(self, members: dict[str, Any]) -> "Element":
        return replace(self, members=members)

    def contents(self, *names: str) -> Iterator["Element"]:
        """The elements of a page or panel, under its title."""
        title = self.text("title")
        headings = (*self.headings, title) if title else self.headings
        return (replace(each, headings=headings) for each in self.children(*names))

    def listed(self, name: str) -> list[Any]:
        value = self.members.get(name)
        return [] if value is None else expect_list(value, f"{self.place}: {name}")

    def children(self, *names: str) -> Iterator["Element"]:
        for name in names:
            for index, item in enumerate(self.listed(name)):
                place = f"{self.place}, {name}[{index}]"
                members = expect_object(item, place)
                if isinstance(members.get("name"), str):
                    place += f" ({quoted(members['name'])})"
                yield Element(members, place, self.languages)
