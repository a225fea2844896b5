"""Which answer a heading stands for: `status`, `readings.temp`, `rooms.kitchen.area` or `defects[1].place`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.formats.spreadsheets.names import HEADING_SPELLINGS, Names, Part, unspaced
from formrelay.forms.model import Column, Form, Option, Question, has_rows

ENVELOPE = ("key", "submitted_at", "by", "completed")
_ENVELOPE = {unspaced(name): name for name in ENVELOPE}
_ENTRY = re.compile(r"(.*)\[\s*([1-9][0-9]{0,3})\s*\]\s*", re.DOTALL)
_LONGEST_PATH = 2000  # every dot in a heading is tried, so a long text must not be taken for one


class Target(NamedTuple):
    path: tuple[str | int, ...]  # in the submission; a number is the index of an entry
    question: Question | None = None  # None for a member of the envelope
    option: Option | None = None
    column: Column | None = None


class Headings:
    def __init__(self, form: Form | Question) -> None:
        self._form = form
        self._names: dict[int, Names[Any]] = {}

    def recognises(self, heading: str) -> bool:
        try:
            return self.find(heading) is not None
        except BadContent:
            return True

    def find(self, heading: str) -> Target | None:
        member = _ENVELOPE.get(unspaced(heading))
        # A question takes such a heading by its key, but not by its text.
        if member and not any(unspaced(key) == unspaced(heading) for key in self._form.question_positions):
            return Target((member,))
        member = _ENVELOPE.get(unspaced(heading).removeprefix("submission."))
        found = self._in_level(self._form, heading, ("answers",))
        return found or (Target((member,)) if member and "." in heading else None)

    def advice(self, heading: str) -> str:
        """What to write for a heading that stands for nothing."""
        return self.incomplete(heading) or suggestion(heading, [*ENVELOPE, *(each for _, each in self.examples())])

    def incomplete(self, heading: str) -> str | None:
        """What to write for a heading that names a question, but not which entry or part of it."""
        wanted = unspaced(heading)
        for target, example in self.examples():
            names = (target.question.key if target.question else "", example.partition("[")[0])
            if len(target.path) > 2 and wanted in map(unspaced, names):
                return f" Name the entry or part too, like {quoted(example)}."
        return None

    def examples(self) -> Iterator[tuple[Target, str]]:
        """A heading for each answer, with the first entry of each repeat and the first row of each matrix."""
        return _examples(self._form, "", ("answers",))

    def _part(self, parts: Sequence[Part], name: str) -> Part | None:
        if id(parts) not in self._names:
            self._names[id(parts)] = Names(parts, HEADING_SPELLINGS)
        found: Part | None = self._names[id(parts)].find(name)
        return found

    def _in_level(self, level: Form | Question, heading: str, path: tuple[str | int, ...]) -> Target | None:
        whole = self._part(level.questions, heading)
        if whole and whole.type != "REPEAT" and not has_rows(whole):
            return Target((*path, whole.key), whole)
        for name, rest in _splits(heading):
            entry = _ENTRY.fullmatch(name)
            target = None
            if entry and (repeat := self._part(level.questions, entry[1])) and repeat.type == "REPEAT":
                target = self._in_level(repeat, rest, (*path, repeat.key, int(entry[2]) - 1))
            elif (question := self._part(level.questions, name)) and has_rows(question):
                target = self._in_question(question, rest, (*path, question.key))
            if target:
                return target
        return None

    def _in_question(self, question: Question, heading: str, path: tuple[str | int, ...]) -> Target | None:
        if question.type != "MATRIX":
            option = self._part(question.options, heading)
            return Target((*path, option.key), question, option) if option else None
        for name, rest in _splits(heading):
            if (row := self._part(question.options, name)) and (column := self._part(question.columns, rest)):
                return Target((*path, row.key, column.key), question, row, column)
        return None


def _splits(heading: str) -> Iterator[tuple[str, str]]:
    """Every way to split a heading at a dot, since a key may have dots of its own."""
    for dot in re.finditer(r"\.", heading if len(heading) <= _LONGEST_PATH else ""):
        yield heading[: dot.start()], heading[dot.end() :]


def _examples(level: Form | Question, prefix: str, above: tuple[str | int, ...]) -> Iterator[tuple[Target, str]]:
    for question in level.questions:
        heading, path = prefix + question.key, (*above, question.key)
        if question.type == "REPEAT":
            yield from _examples(question, f"{heading}[1].", (*path, 0))
        elif not has_rows(question):
            yield Target(path, question), heading
        elif question.type == "MATRIX":
            row = question.options[0]
            for each in question.columns:
                yield Target((*path, row.key, each.key), question, row, each), f"{heading}.{row.key}.{each.key}"
        else:
            yield from ((Target((*path, row.key), question, row), f"{heading}.{row.key}") for row in question.options)
