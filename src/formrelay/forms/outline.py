"""An earlier version of a large form, held without its long lists of options until one of them is read.

Names and renames are looked up in every version, and mostly need only the questions. Thirty whole versions with 50,000
options each would take over 500 MB.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from formrelay.forms.model import Form, Option, Question

_LONG_LIST = 100


class Outline:
    def __init__(self, stored: bytes) -> None:
        form = msgspec.json.decode(stored, type=Form)
        self._lengths = {each.key: len(each.options) for each in form.reading_order if len(each.options) >= _LONG_LIST}
        self._form = self._with_long_lists(form, lambda key: ())
        self._compressed = zlib.compress(stored, 1)
        self.size = len(msgspec.json.encode(self._form)) + len(self._compressed) // 8  # in the form cache's measure

    def form(self) -> Form:
        """The version. What is decoded for it is freed with it, so the outline does not grow."""
        whole = cache(lambda: msgspec.json.decode(zlib.decompress(self._compressed), type=Form))
        return self._with_long_lists(
            self._form, lambda key: _LaterOptions(self._lengths[key], lambda: whole().by_key[key].options)
        )

    def _with_long_lists(self, form: Form, options_of: Callable[[str], Sequence[Option]]) -> Form:
        def changed(question: Question) -> Question:
            if question.key in self._lengths:
                return replace(question, options=cast(tuple[Option, ...], options_of(question.key)))
            if question.questions:
                return replace(question, questions=tuple(map(changed, question.questions)))
            return question

        return replace(form, questions=tuple(map(changed, form.questions)))


class _LaterOptions(Sequence[Option]):
    def __init__(self, length: int, read: Callable[[], tuple[Option, ...]]) -> None:
        self._length = length
        self._read = read

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[Option]:
        return iter(self._read())
