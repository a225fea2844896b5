"""Resolves a name such as `Q3.unsafe` to the part of a form that it means, and finds a name for a part."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count, product
from typing import TypeVar

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.forms.conditions.model import COMPLETED
from formrelay.forms.conditions.syntax import KEYWORDS, Segment, quote, segments
from formrelay.forms.model import Column, Form, Option, Question, Reference

_Part = TypeVar("_Part", Question, Option, Column)
_POSITION = re.compile(r"([QACqac])(0*)([0-9]{1,9})")
_MAX_MEANINGS = 20


def has_part(form: Form, reference: Reference) -> bool:
    question = form.by_key.get(reference.question)
    if question is None:
        return reference == COMPLETED
    return (reference.option is None or reference.option in question.option_positions) and (
        reference.column is None or reference.column in question.column_positions
    )


def name_by_keys(reference: Reference) -> str:
    return ".".join(_spell_key(key, letter) for letter, key in _keys(reference))


class Names:
    """Resolves and writes the names of parts in one version of a form."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._positions = {question.key: position for position, question in enumerate(form.reading_order)}

    def resolve(self, name: str) -> Reference:
        meanings = self._meanings(name)
        if not meanings:
            raise BadContent(self._why_unknown(name))
        if len(meanings) > 1:
            sure = " or ".join(f"{self.spell(each)} for {_describe(each)}" for each in meanings[:_MAX_MEANINGS])
            more = f" There are {len(meanings) - _MAX_MEANINGS:,} more." if len(meanings) > _MAX_MEANINGS else ""
            raise BadContent(f"{quoted(name)} could mean {len(meanings):,} things. Write {sure}.{more}")
        return meanings[0]

    def spell(self, reference: Reference, written: str = "") -> str:
        """A name that means `reference` and nothing else, as near to what was `written` as can be."""
        if not has_part(self._form, reference):
            return ".".join(quote(key, "`") for _, key in _keys(reference))
        candidates = chain([written] if written else [], self._spellings(reference, segments(written)))
        return next(name for name in candidates if self._meanings(name) == [reference])

    def _spellings(self, reference: Reference, written: list[Segment]) -> Iterator[str]:
        if reference == COMPLETED:
            yield from ("Completed", "COMPLETED")
            yield from map("".join, product(*zip("COMPLETED", "completed", strict=True)))
            return
        question = self._form.by_key[reference.question]
        positions = {"Q": self._positions, "A": question.option_positions, "C": question.column_positions}
        for zeros in count():
            ways = []
            for letter, key in _keys(reference):
                by_key = [_spell_key(key, letter), quote(key, "`")]
                digits = "0" * zeros + str(positions[letter][key] + 1)
                by_position = [letter + digits, letter.lower() + digits]
                was_position = any(each.word != key and _position(each, letter) for each in written)
                ways.append(by_position[:1] + by_key + by_position[1:] if was_position else by_key + by_position)
            yield from map(".".join, product(*ways))

    @cached_property
    def _questions_by_option(self) -> dict[str, list[str]]:
        questions: dict[str, list[str]] = {}
        for question in self._form.reading_order:
            for option in question.options:
                questions.setdefault(option.key, []).append(question.key)
        return questions

    def _meanings(self, name: str) -> list[Reference]:
        first, *rest = segments(name)
        if _needs_backticks(first, alone=not rest):
            return []
        meanings = [COMPLETED] if name.lower() == "completed" else []
        for question in self._questions(first):
            meanings += _within(question, rest)
        if not rest and first.word not in self._positions:
            meanings += [Reference(key, first.word) for key in self._questions_by_option.get(first.word, ())]
        return list(dict.fromkeys(meanings))

    def _questions(self, segment: Segment) -> list[Question]:
        return _find(segment, "Q", self._form.reading_order, self._positions)

    def _why_unknown(self, name: str) -> str:
        first, *rest = segments(name)
        if _needs_backticks(first, alone=not rest):
            key = f" As a key it goes in backticks: `{first.word}`." if first.word in self._positions else ""
            return f"expected a reference, such as Q3 or a question's key, but got {quoted(name)}.{key}"
        if (whole := ".".join(each.word for each in (first, *rest))) in self._positions:
            return f"the key {quoted(whole)} is not a plain word, so it goes in backticks: {quote(whole, '`')}."
        if questions := self._questions(first):
            return f"there is no {quoted(name)}: {_why_not_within(questions[0], rest)}"
        if _position(first, "Q") is not None:
            return f"there is no {quoted(first.word)}: the form {_range('Q', len(self._positions), 'questions')}."
        valid = chain((_spell_key(key, "Q") for key in self._positions), () if rest else ["Completed"])
        options = () if rest else self._questions_by_option.items()
        alone = (_spell_key(key, "Q") for key, questions in options if len(questions) == 1)
        return f"there is no question {quoted(first.word)}.{suggestion(first.word, chain(valid, alone))}"


def _needs_backticks(first: Segment, *, alone: bool) -> bool:
    is_number = first.word.isascii() and first.word.isdigit()
    return not first.backticked and (is_number or (alone and first.word.lower() in KEYWORDS))


def _position(segment: Segment, letter: str) -> int | None:
    match = None if segment.backticked else _POSITION.fullmatch(segment.word)
    return int(match[3]) if match and match[1].upper() == letter else None


def _find(segment: Segment, letter: str, parts: Sequence[_Part], positions: dict[str, int]) -> list[_Part]:
    found = [parts[positions[segment.word]]] if segment.word in positions else []
    position = _position(segment, letter)
    # A key such as Q01 is just that key. Zeros make a position only where no key is spelled so.
    if position and position <= len(parts) and not (found and segment.word[1] == "0"):
        found.append(parts[position - 1])
    return found


def _option_keys(question: Question, segment: Segment) -> list[str | None]:
    if not question.options and question.type != "REPEAT" and _position(segment, "A") == 1:
        return [None]  # the implicit answer
    return [option.key for option in _find(segment, "A", question.options, question.option_positions)]


def _column_keys(question: Question, segment: Segment) -> list[str]:
    return [column.key for column in _find(segment, "C", question.columns, question.column_positions)]


def _within(question: Question, path: list[Segment]) -> list[Reference]:
    match path:
        case []:
            return [Reference(question.key)]
        case [part]:
            options = [Reference(question.key, key) for key in _option_keys(question, part)]
            return options + [Reference(question.key, None, key) for key in _column_keys(question, part)]
        case [row, column]:
            cells = product(_option_keys(question, row), _column_keys(question, column))
            return [Reference(question.key, *cell) for cell in cells]
    return []


def _why_not_within(question: Question, path: list[Segment]) -> str:
    subject = f"question {quoted(question.key)}"
    if question.type == "REPEAT":
        inner = (_spell_key(each.key, "Q") for each in question.questions)
        return f"{subject} is a repeat, and its questions are named alone.{suggestion(path[0].word, inner)}"
    if len(path) > 2:
        return "a name has at most a question, an option and a column."
    has_row = len(path) == 2 and bool(_option_keys(question, path[0]))
    wrong = path[1] if has_row else path[0]
    if _position(wrong, "C") is not None and (has_row or len(path) == 1):
        return f"{subject} {_range('C', len(question.columns), 'columns')}."
    if _position(wrong, "A") is not None and not has_row:
        return f"{subject} {_range('A', len(question.options), 'options')}."
    parts = question.columns if has_row else question.options + (question.columns if len(path) == 1 else ())
    noun = "column" if has_row else "option or column" if question.columns and len(path) == 1 else "option"
    valid = (_spell_key(part.key, "A") for part in parts)
    return f"{subject} has no {noun} {quoted(wrong.word)}.{suggestion(wrong.word, valid)}"


def _range(letter: str, length: int, noun: str) -> str:
    return f"has the {noun} {letter}1 to {letter}{length}" if length else f"has no {noun}"


def _keys(reference: Reference) -> list[tuple[str, str]]:
    keys = zip("QAC", (reference.question, reference.option, reference.column), strict=True)
    return [(letter, key) for letter, key in keys if key is not None]


def _spell_key(key: str, letter: str) -> str:
    plain = all(character in "_-" or unicodedata.category(character)[0] in "LMN" for character in key)
    reserved = key.lower() in KEYWORDS or key.lower() == "completed" or (letter == "Q" and key.isdigit())
    return key if plain and not reserved else quote(key, "`")


def _describe(reference: Reference) -> str:
    if reference == COMPLETED:
        return "whether the submission is completed"
    nouns = {"Q": "question", "A": "option", "C": "column"}
    return " of ".join(f"{nouns[letter]} {quoted(key)}" for letter, key in reversed(_keys(reference)))
