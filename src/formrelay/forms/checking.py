"""Checks answers strictly against their form, and turns them into the stored shape."""

import mimetypes
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any, TypeVar

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.exact_json import encode, expect_bool, expect_list, expect_object, expect_text, optional_text
from formrelay.base.limits import Limits
from formrelay.forms.answers import Answers, Choice, File, LookedUp, choice_key, each_answer, files_in, in_form_order
from formrelay.forms.fields import undeclared_column
from formrelay.forms.model import BOX_TYPES, PICK_MANY_TYPES, PICK_ONE_TYPES, BoxInput, Column, Form, Question
from formrelay.forms.uploads import Upload, inline_upload
from formrelay.forms.values import EXACT_SUMS, EXPECTED, as_decimal, fits

FindObject = Callable[[Question, str], LookedUp | None]
"""Gives the object with an id from a lookup question's data model, with all its columns."""

_Copy = TypeVar("_Copy")
_HANDLES = {"FILE_UPLOAD": "name", "LOOKUP": "id", "MULTIPLE_LOOKUP": "id"}


class AnswerChecker:
    """Checks one submission or one edit. Afterwards `uploads` holds the files that have to be stored.

    For an edit, `before` holds the stored answers. What a question held there is not checked again, so untidy field
    data can be edited; its files and looked-up objects can be named, and are kept as they are.

    A row of an imported table is checked only for its shape. Its reader has checked each cell, and has kept undeclared
    answers, untidy field data and the names of files that did not come.
    """

    def __init__(
        self,
        form: Form,
        find_object: FindObject,
        parts: Sequence[Upload] = (),
        before: Answers | None = None,
        limits: Limits | None = None,
        *,
        is_row: bool = False,
    ) -> None:
        self._is_row = is_row
        self._limits = limits or Limits()
        self._copied_bytes = 0
        self.uploads: dict[str, Upload] = {}
        self._form = form
        self._find_object = find_object
        self._parts: dict[str, list[Upload]] = {}
        for part in parts:
            self._parts.setdefault(part.name, []).append(part)
        self._before = before or {}
        self._stored: dict[str, list[Any]] = {}
        for question, value in each_answer(form, before) if before else ():
            self._stored.setdefault(question.key, []).append(value)
        self._stored_texts: dict[str, set[str]] = {}
        self._stored_lists: dict[str, set[tuple[str, ...]]] = {}
        # Files by question and name, and looked-up objects by question and id, each in reading order.
        self._copies: dict[tuple[str, str], deque[Any]] = {}
        for key, values in self._stored.items():
            if handle := _HANDLES.get(form.by_key[key].type):
                for value in values:
                    for copy in value if isinstance(value, list) else [value]:
                        self._copies.setdefault((key, copy[handle]), deque()).append(copy)

    def check(self, given: Any, *, completed: bool, was_completed: bool = False) -> Answers:
        """Return all the answers, after those in `given` have replaced the stored ones."""
        given = expect_object(given, "answers")
        kept = {key: value for key, value in self._before.items() if given.get(key, value) == value}
        changed = {key: value for key, value in given.items() if key not in kept} if kept else given
        answers = self._level(self._form, changed, "answers")
        if kept:
            merged = kept | answers
            answers = {key: merged[key] for key in in_form_order(merged, self._form.question_positions)}
        if self._parts:
            self._check_parts(answers)
        if completed and self._form.has_totals:
            self._check_totals(self._form, answers, "answers", was_completed)
        return answers

    def _check_parts(self, answers: Answers) -> None:
        named = {file["name"] for file in files_in(self._form, answers)}
        for name, parts in self._parts.items():
            if name not in named:
                raise BadContent(f"The file {quoted(name)} came with the request, but no answer names it.")
            if len({part.digest for part in parts}) > 1:
                raise BadContent(f"Two different files are called {quoted(name)}. Rename one of them.")

    def _check_totals(self, level: Form | Question, answers: Answers, place: str, was_completed: bool) -> None:
        for key, value in answers.items():
            if (position := level.question_positions.get(key)) is None:
                continue
            question = level.questions[position]
            for index, entry in enumerate(value if question.type == "REPEAT" else ()):
                self._check_totals(question, entry, f"{place}.{key}[{index}]", was_completed)
            if question.total is None or (was_completed and value in self._stored.get(key, ())):
                continue
            total = reduce(EXACT_SUMS.add, (as_decimal(text) or Decimal(0) for text in value.values()))
            if total != Decimal(question.total):
                raise BadContent(f"{place}.{key}: the boxes add up to {total}, but must add up to {question.total}.")

    def _is_exempt(self, question: Question, text: str) -> bool:
        """Whether a text need not fit its question, because it was stored before or comes in a row."""
        if self._is_row:
            return True
        if question.key not in self._stored_texts:
            self._stored_texts[question.key] = set(_texts(self._stored.get(question.key)))
        return text in self._stored_texts[question.key]

    def _level(self, level: Form | Question, given: dict[str, Any], place: str) -> Answers:
        answers: Answers = {}
        positions, one_text = level.question_positions, level.one_text_answers
        for key in in_form_order(given, positions):
            value, takes = given[key], one_text.get(key)
            if (  # a short cut for the commonest answers
                takes
                and isinstance(value, str)
                and (takes == "text" or (fits(value, takes) if isinstance(takes, str) else value in takes))
                and value.strip()
            ):
                stored: Any = value if type(value) is str else str(value)
            elif (position := positions.get(key)) is None:
                self._check_undeclared(level, key, place)
                stored = optional_text(value, f"{place}.{key}")
            elif not (stored := _plain_choices(question := level.questions[position], value)) and not _is_blank(value):
                stored = self._answer(question, value, f"{place}.{key}")
            if stored:
                answers[key] = stored
        return answers

    def _check_undeclared(self, level: Form | Question, key: str, place: str) -> None:
        if self._is_row:
            return
        if key in self._before if isinstance(level, Form) else self._is_exempt(level, key):
            return
        for repeat in self._form.reading_order:
            if key in repeat.question_positions:
                raise BadContent(f"{place}: {quoted(key)} goes inside an entry of the repeat {quoted(repeat.key)}.")
        raise BadContent(f"{place}: there is no question {quoted(key)}.{suggestion(key, level.question_positions)}")

    def _answer(self, question: Question, value: Any, place: str) -> Any:
        if question.type in BOX_TYPES and not question.options:
            return self._box(question, question.input, value, place)
        if question.type in PICK_ONE_TYPES:
            return self._pick_one(question, question, value, place)
        if question.type in PICK_MANY_TYPES:
            return self._pick_many(question, question, value, place)
        match question.type:
            case "RANKING":
                keys = [self._key(question, question.option_positions, *item) for item in _items(value, place)]
                return _distinct(keys, place)
            case "RATE_SCALE" if question.options:
                return self._rows(question, value, place, self._scale_row)
            case "RATE_SCALE":
                return self._scale_row(question, "", value, place)
            case "MATRIX":
                return self._rows(question, value, place, self._matrix_row)
            case "FILE_UPLOAD":
                files = value if isinstance(value, list) else [value]
                return [self._file(question, *item) for item in _items(files, place)]
            case "LOOKUP":
                return self._object(question, value, place)
            case "MULTIPLE_LOOKUP":
                objects = [self._object(question, *item) for item in _items(value, place)]
                _distinct([each["id"] for each in objects], place)
                return objects
            case "REPEAT":
                places = ((entry, f"{place}[{index}]") for index, entry in enumerate(expect_list(value, place)))
                return [self._level(question, expect_object(entry, where), where) for entry, where in places]
        return self._rows(question, value, place, self._box_row)

    def _key(self, question: Question, positions: dict[str, int], value: Any, place: str, noun: str = "option") -> str:
        key = expect_text(value, place)
        if key not in positions and not self._is_exempt(question, key):
            raise BadContent(f"{place}: there is no {noun} {quoted(key)}.{suggestion(key, positions)}")
        return key

    def _choice(self, question: Question, holder: Question | Column, value: Any, place: str) -> Choice:
        positions = holder.option_positions
        if not isinstance(value, dict):
            return self._key(question, positions, value, place)
        if len(value) != 1:
            raise BadContent(f'{place}: a choice with typed text is one {{"key": "text"}}, but this has {len(value)}.')
        key = self._key(question, positions, choice_key(value), place)
        typed = optional_text(value[key], f"{place}.{key}")
        if typed is None:
            return key
        if not (key in positions and holder.options[positions[key]].other) and not self._is_exempt(question, typed):
            raise BadContent(f"{place}: the option {quoted(key)} takes no text. Send its key alone.")
        return {key: typed}

    def _pick_one(self, question: Question, holder: Question | Column, value: Any, place: str) -> Any:
        if isinstance(value, list) and self._is_row:
            return self._pick_many(question, holder, value, place)
        if isinstance(value, list):
            if question.key not in self._stored_lists:
                self._stored_lists[question.key] = set(_lists(self._stored.get(question.key, ())))
            if tuple(_texts(value)) in self._stored_lists[question.key]:
                return self._pick_many(question, holder, value, place)
        return self._choice(question, holder, value, place)

    def _pick_many(self, question: Question, holder: Question | Column, value: Any, place: str) -> list[Choice]:
        items = _items([value] if isinstance(value, dict) else value, place)
        choices = [self._choice(question, holder, *item) for item in items]
        by_key = dict(zip(_distinct([choice_key(choice) for choice in choices], place), choices, strict=True))
        return [by_key[key] for key in in_form_order(by_key, holder.option_positions)]

    def _box(self, question: Question, box_input: BoxInput, value: Any, place: str) -> str:
        text = expect_text(value, place)
        if not fits(text, box_input) and not self._is_exempt(question, text):
            raise BadContent(f"{place}: expected {EXPECTED[box_input]}, but got {quoted(text)}.")
        return text

    def _rows(
        self,
        question: Question,
        value: Any,
        place: str,
        check: Callable[[Question, str, Any, str], Any],
        noun: str = "option",
    ) -> dict[str, Any]:
        positions = question.option_positions if noun == "option" else question.column_positions
        rows = {}
        for key in in_form_order(expect_object(value, place), positions):
            self._key(question, positions, key, place, noun)
            if not _is_blank(value[key]) and (stored := check(question, key, value[key], f"{place}.{key}")):
                rows[key] = stored
        return rows

    def _box_row(self, question: Question, key: str, value: Any, place: str) -> str:
        position = question.option_positions.get(key)
        return self._box(question, "text" if position is None else question.options[position].input, value, place)

    def _scale_row(self, question: Question, key: str, value: Any, place: str) -> str:
        return self._key(question, question.column_positions, value, place, "column")

    def _matrix_row(self, question: Question, key: str, value: Any, place: str) -> dict[str, Any]:
        return self._rows(question, value, place, self._cell, "column")

    def _cell(self, question: Question, key: str, value: Any, place: str) -> Any:
        position = question.column_positions.get(key)
        column = undeclared_column(key, value) if position is None else question.columns[position]
        match column.input:
            case "checkbox":
                untidy = isinstance(value, str) and self._is_exempt(question, value)
                return str(value) if untidy else expect_bool(value, place)
            case "dropdown":
                return self._pick_one(question, column, value, place)
            case "listbox":
                return self._pick_many(question, column, value, place)
        return self._box(question, column.input, value, place)

    def _object(self, question: Question, value: Any, place: str) -> LookedUp:
        wanted = expect_text(value, place)
        if copies := self._copies.get((question.key, wanted)):
            copy: LookedUp = _move_to_end(copies, copies[0])
            return copy
        found = self._find_object(question, wanted)
        if found is None:
            raise BadContent(f"{place}: the data model {quoted(question.model or '')} has no id {quoted(wanted)}.")
        columns = (option.key for option in question.options if option.key in found["values"])
        values = {key: found["values"][key] for key in columns}
        return self._counted(LookedUp(id=found["id"], name=found["name"], values=values))

    def _counted(self, copy: _Copy) -> _Copy:
        """Count a copy towards the size limit at once, since a few bytes can name a large copy many times."""
        self._copied_bytes += len(encode(copy))
        self._limits.check("answers_bytes", self._copied_bytes, "The size of the answers")
        return copy

    def _file(self, question: Question, value: Any, place: str) -> File:
        if isinstance(value, str) and value in self._parts:
            upload = self._parts[value][0]
        elif isinstance(value, dict) and "base64" in value:
            upload = inline_upload(value, place)
        elif self._is_row:
            named = _named_file(value, place)
            if named["name"] not in self._parts:
                return named
            upload = self._parts[named["name"]][0]
        else:
            return self._stored_file(question, value, place)
        stored: Iterable[File] = self._copies.get((question.key, upload.name), ())
        for file in stored:
            if (file["type"], file.get("digest")) == (upload.type, upload.digest):
                return file
        self.uploads[upload.id] = upload
        return self._counted(upload.as_answer())

    def _stored_file(self, question: Question, value: Any, place: str) -> File:
        """A file that an edit keeps: named, or as the API shows it. Link and size tell files of one name apart."""
        shown = value if isinstance(value, dict) else {"name": expect_text(value, place)}
        name, url, size = str(shown.get("name")), str(shown.get("url")), str(shown.get("size"))
        named: deque[File] | None = self._copies.get((question.key, name))
        if not named:
            raise BadContent(
                f"{place}: the file {quoted(name)} was not sent. Send it as a part of a multipart request, "
                'or as {"name": …, "type": …, "base64": …}.'
            )
        linked = (file for file in named if file.get("url") == url or ("id" in file and file["id"] in url))
        sized = (file for file in named if str(file["size"]) == size)
        return _move_to_end(named, next(chain(linked, sized, named)))


def _plain_choices(question: Question, value: Any) -> list[str] | None:
    """A short cut for a list of declared choices that is in the form's order already."""
    if type(value) is not list or question.type not in PICK_MANY_TYPES:
        return None
    positions, last = question.option_positions, -1
    for choice in value:
        if type(choice) is not str or (position := positions.get(choice, -1)) <= last or not choice.strip():
            return None
        last = position
    return value


def _named_file(value: Any, place: str) -> File:
    members = expect_object(value, place, ("name", "url"))
    name, url = expect_text(members.get("name"), f"{place}.name"), optional_text(members.get("url"), f"{place}.url")
    file = File(name=name, type=mimetypes.guess_type(name)[0], size=None)
    if url and not url.startswith(("http://", "https://")):
        raise BadContent(f"{place}.url: {quoted(url)} is not an http or https address.")
    return {**file, "url": url} if url else file


def _move_to_end(copies: deque[_Copy], copy: _Copy) -> _Copy:
    """Move a copy to the end, so that an edit that names several equal copies gets each in its old place."""
    copies.remove(copy)
    copies.append(copy)
    return copy


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value in ([], {})


def _items(value: Any, place: str) -> list[tuple[Any, str]]:
    return [(item, f"{place}[{index}]") for index, item in enumerate(expect_list(value, place)) if not _is_blank(item)]


def _distinct(keys: list[str], place: str) -> list[str]:
    seen = set()
    for key in keys:
        if key in seen:
            raise BadContent(f"{place}: {quoted(key)} is in the list twice.")
        seen.add(key)
    return keys


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _lists(values: Iterable[Any]) -> Iterator[tuple[str, ...]]:
    """The texts of each list of choices, in a question's answers or their cells."""
    for value in values:
        if isinstance(value, list):
            yield tuple(_texts(value))
        elif isinstance(value, dict):
            yield from _lists(value.values())
