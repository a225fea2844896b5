"""Searches submissions. Each word or quoted phrase must be somewhere in one, whole or as part of a longer word.

Letter case and accents do not count.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

import msgspec

from formrelay.base.errors import BadContent
from formrelay.forms.answers import Revision
from formrelay.forms.fields import flatten
from formrelay.forms.model import Column, Form, Option

_LONGEST = 300
_MAX_KEYS = 50  # beyond this, looking for each costs more than reading the answers
_TERM = re.compile(r'["“„«]([^"“”«»]*)["“”»]|["“„«]?(\S+)')
_NUMBER = re.compile(r"(?:no\.?|n°|#)\s*([0-9]{1,18})")
# Accents, and the optional vowels of Hebrew and Arabic. The vowel signs of other scripts are letters.
_ACCENTS = r"\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u0670"
_PLAIN = dict(zip("ıøłđðħɓɗƙƴŋɛɔ’", "iolddhbdkyneo'", strict=True)) | {"æ": "ae", "œ": "oe"}
_NOT_PLAIN = re.compile(f"[{_ACCENTS}{''.join(_PLAIN)}]")


def _fold(text: str) -> str:
    """A text without letter case and accents, and with the curly apostrophes of phones made straight."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _NOT_PLAIN.sub(lambda found: _PLAIN.get(found[0], ""), letters))


def _as_in_json(text: str) -> str:
    return _fold(msgspec.json.encode(text).decode()[1:-1])


class WordSearch:
    def __init__(self, text: str) -> None:
        if len(text) > _LONGEST:
            raise BadContent(f"A search may have {_LONGEST} characters. Keep the words that matter most.")
        numbered = _NUMBER.fullmatch(_fold(text).strip())
        self.number = int(numbered[1]) if numbered else None
        """The RespondentID that a search such as "No. 37" names."""
        terms = [text] if numbered else [phrase or word for phrase, word in _TERM.findall(text)]
        self._terms = [{" ".join(words)} for term in dict.fromkeys(terms) if (words := _fold(term).split())]
        self._words = list(dict.fromkeys(word for term in terms for word in term.split()))
        self._in_json = [{_as_in_json(word)} for word in self._words]
        self._markers: dict[int, list[set[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self._words)

    def are_in(self, texts: Iterable[str]) -> bool:
        return _has_one_of_each("\n".join(" ".join(text.split()) for text in texts), self._terms)

    def are_in_revision(self, revision: Revision) -> bool:
        return not self._words or self.are_in(_texts(revision))

    def may_be_in_json(self, stored: str) -> bool:
        return _has_one_of_each(stored, self._in_json)

    def may_be_in_answers(self, form: Form, version: int, stored: str) -> bool:
        """A quick test of undecoded answers, which is never false where `are_in_revision` is true."""
        if version not in self._markers:
            self._markers[version] = self._markers_in(form)
        return _has_one_of_each(stored, self._markers[version])

    def _markers_in(self, form: Form) -> list[set[str]]:
        """For each word, the texts that show it in stored JSON: itself, or the key of a choice that has it."""
        folded = _folded_choices(form)
        markers = []
        for word, in_json in zip(map(_fold, self._words), self._in_json, strict=True):
            keys = {key for key, text in folded if word in text}
            if len(keys) <= _MAX_KEYS:
                markers.append(in_json | {f'"{_as_in_json(key)}"' for key in keys})
        return markers


def _folded_choices(form: Form) -> list[tuple[str, str]]:
    # Kept on the form, as a cached property is: a form is too large to hash.
    cache = vars(form)
    if __name__ not in cache:
        cache[__name__] = [(part.key, _fold(part.text)) for part in _parts(form)]
    folded: list[tuple[str, str]] = cache[__name__]
    return folded


def _parts(form: Form) -> Iterator[Option | Column]:
    for question in form.reading_order:
        yield from question.options
        for column in question.columns:
            yield column
            yield from column.options


def _has_one_of_each(text: str, wanted: list[set[str]]) -> bool:
    folded = _fold(text)
    return all(any(spelling in folded for spelling in spellings) for spellings in wanted)


def _texts(revision: Revision) -> Iterator[str]:
    yield from (str(revision.respondent_id), revision.key or "", revision.by or "")
    for item in flatten(revision.form, revision.answers):
        for field in item.fields:
            if field.value and field.type != "RANK":
                yield field.value
            if field.looked_up:
                yield from (field.looked_up["id"], field.looked_up["name"])
            elif choice := field.cell_option or (None if field.column else field.option):
                is_chosen = field.type in ("RADIO", "CHECKBOX", "DROPDOWN", "LISTBOX", "RANK")
                yield from (choice.key, choice.text) if is_chosen else ()
