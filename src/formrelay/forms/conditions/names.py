"""Resolves a name such as `Q3.unsafe` to the part of a form that it means, and finds a name for a part."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count, product
from typing import TypeVar

from msgspec.structs import replace

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.forms.conditions.model import COMPLETED
from formrelay.forms.conditions.syntax import KEYWORDS, Segment, quote, segments
from formrelay.forms.model import Column, Form, Option, Question, Reference
from formrelay.forms.question_names import QuestionNames

_Part = TypeVar("_Part", bound=Question | Option | Column)
_POSITION = re.compile(r"([QACqac])(0*)([0-9]{1,9})")
_MAX_MEANINGS = 20


def has_part(form: Form, reference: Reference) -> bool:
    question = form.by_stable_key.get(reference.question)
    if question is None:
        return reference == COMPLETED
    return (reference.option is None or reference.option in question.option_positions) and (
        reference.column is None or reference.column in question.column_positions
    )


class Names:
    """Resolves and writes the names of a form's parts.

    A name that means nothing in `form` is looked for in the `earlier` versions, newest first, but never as a position.
    `within` holds the repeats of the ANYs and ALLs around a name.
    """

    def __init__(self, form: Form, earlier: Sequence[Form] = ()) -> None:
        self._versions = [_VersionNames(each) for each in (form, *earlier)]

    def resolve(self, name: str, within: Sequence[str] = ()) -> Reference:
        meanings = self._meanings(name, within)
        if not meanings:
            raise BadContent(self._versions[0].why_unknown(name))
        if len(meanings) > 1:
            listed = meanings[:_MAX_MEANINGS]
            sure = " or ".join(f"{self.spell(each, within=within)} for {_describe(each)}" for each in listed)
            more = f" There are {len(meanings) - _MAX_MEANINGS:,} more." if len(meanings) > _MAX_MEANINGS else ""
            raise BadContent(f"{quoted(name)} could mean {len(meanings):,} things. Write {sure}.{more}")
        return meanings[0]

    def spell(self, reference: Reference, written: str = "", within: Sequence[str] = ()) -> str:
        """A name that means `reference` and nothing else, as near to what was `written` as can be."""
        if version := next((each for each in self._versions if has_part(each.form, reference)), None):
            question = version.form.by_stable_key.get(reference.question)
            meant = [replace(reference, question=question.stable_key) if question else reference]
            spellings = version.spellings(reference, segments(written), by_position=version is self._versions[0])
            # A question's earlier name still means it, but people know it by its newest.
            kept = [written] if written and (version is not self._versions[0] or version.knows(written, within)) else []
            for name in chain(kept, spellings):
                if self._meanings(name, within) == meant:
                    return name
        return ".".join(quote(key, "`") for _, key in _keys(reference))

    def _meanings(self, name: str, within: Sequence[str]) -> list[Reference]:
        parts = segments(name)
        if _needs_backticks(parts[0], alone=len(parts) == 1):
            return []
        newest, *earlier = self._versions
        keys = [Segment(part.word, backticked=True) for part in parts]
        found = chain([newest.meanings(parts, within)], (each.meanings(keys, within) for each in earlier))
        stable = (each.by_stable_key(keys) for each in self._versions)
        return next(filter(None, chain(found, stable)), [])


class _VersionNames:
    def __init__(self, form: Form) -> None:
        self.form = form
        self._question_names = QuestionNames(form)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {question.key: position for position, question in enumerate(self.form.reading_order)}

    def spellings(self, reference: Reference, written: list[Segment], *, by_position: bool) -> Iterator[str]:
        if reference == COMPLETED:
            yield from ("Completed", "COMPLETED")
            yield from map("".join, product(*zip("COMPLETED", "completed", strict=True)))
            return
        question = self.form.by_stable_key[reference.question]
        positions = {"Q": self._positions, "A": question.option_positions, "C": question.column_positions}
        for zeros in count() if by_position else [0]:
            ways = []
            for letter, key in _keys(replace(reference, question=question.key)):
                words = self._question_names.names_of(question) if letter == "Q" else [key]
                named = [spelling for word in words for spelling in (_spell_key(word, letter), quote(word, "`"))]
                digits = "0" * zeros + str(positions[letter][key] + 1)
                placed = [letter + digits, letter.lower() + digits] if by_position else []
                was_position = any(each.word != key and _position(each, letter) for each in written)
                ways.append(placed[:1] + named + placed[1:] if was_position else named + placed)
            yield from map(".".join, product(*ways))

    @cached_property
    def _questions_by_option(self) -> dict[str, list[str]]:
        questions: dict[str, list[str]] = {}
        for question in self.form.reading_order:
            for option in question.options:
                questions.setdefault(option.key, []).append(question.stable_key)
        return questions

    def knows(self, name: str, within: Sequence[str]) -> bool:
        return bool(self.meanings(segments(name), within))

    def meanings(self, name: list[Segment], within: Sequence[str]) -> list[Reference]:
        first, *rest = name
        meanings = [COMPLETED] if first.word.lower() == "completed" and not first.backticked and not rest else []
        for question in self._questions(first, within):
            meanings += _within(question, rest)
        if not rest and not self._question_names.find(first.word, within):
            meanings += [Reference(key, first.word) for key in self._questions_by_option.get(first.word, ())]
        return list(dict.fromkeys(meanings))

    def by_stable_key(self, name: list[Segment]) -> list[Reference]:
        """What a name means as a stable key: the last name of a dropped question whose own names others have taken."""
        question = self.form.by_stable_key.get(name[0].word)
        return _within(question, name[1:]) if question else []

    def _questions(self, segment: Segment, within: Sequence[str] = ()) -> list[Question]:
        return _with_position(self._question_names.find(segment.word, within), segment, "Q", self.form.reading_order)

    def why_unknown(self, name: str) -> str:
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
    return _with_position([parts[positions[segment.word]]] if segment.word in positions else [], segment, letter, parts)


def _with_position(found: list[_Part], segment: Segment, letter: str, parts: Sequence[_Part]) -> list[_Part]:
    position = _position(segment, letter)
    # A key such as Q01 is just that key. Zeros make a position only where no key is spelled so.
    if position and position <= len(parts) and not (found and segment.word[1] == "0"):
        return [*found, parts[position - 1]]
    return found


def _option_keys(question: Question, segment: Segment) -> list[str | None]:
    if not question.options and question.type != "REPEAT" and _position(segment, "A") == 1:
        return [None]  # the implicit answer
    return [option.key for option in _find(segment, "A", question.options, question.option_positions)]


def _column_keys(question: Question, segment: Segment) -> list[str]:
    return [column.key for column in _find(segment, "C", question.columns, question.column_positions)]


def _within(question: Question, path: list[Segment]) -> list[Reference]:
    whole = question.stable_key
    match path:
        case []:
            return [Reference(whole)]
        case [part]:
            options = [Reference(whole, key) for key in _option_keys(question, part)]
            return options + [Reference(whole, None, key) for key in _column_keys(question, part)]
        case [row, column]:
            cells = product(_option_keys(question, row), _column_keys(question, column))
            return [Reference(whole, *cell) for cell in cells]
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
    plain = all(character in "_-/" or unicodedata.category(character)[0] in "LMN" for character in key)
    reserved = key.lower() in KEYWORDS or key.lower() == "completed" or (letter == "Q" and key.isdigit())
    return key if plain and not reserved else quote(key, "`")


def _describe(reference: Reference) -> str:
    if reference == COMPLETED:
        return "whether the submission is completed"
    nouns = {"Q": "question", "A": "option", "C": "column"}
    return " of ".join(f"{nouns[letter]} {quoted(key)}" for letter, key in reversed(_keys(reference)))
