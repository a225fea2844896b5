"""Reads a SurveyJS result as a record. Whatever its shape, every value that is not empty is kept in some answer."""

from collections.abc import Callable
from typing import Any

from formrelay.base import exact_json
from formrelay.base.exact_json import expect_object
from formrelay.formats.record import Record
from formrelay.formats.surveyjs.files import read_file
from formrelay.formats.surveyjs.values import (
    COMMENT_SUFFIX,
    OTHER,
    TYPED_IN_PLACE,
    as_key,
    as_text,
    cell_name,
    is_empty,
    name_in_result,
)
from formrelay.forms.answers import Answers, Choice, File, LookedUp, choice_key, in_form_order
from formrelay.forms.model import PICK_MANY_TYPES, PICK_ONE_TYPES, Column, Form, Question
from formrelay.forms.uploads import Upload


def read_result(document: Any, form: Form) -> Record:
    reader = _ResultReader(form)
    answers = reader.level(form, expect_object(document, "The SurveyJS result"))
    return Record(answers, tuple(reader.uploads), sent_digest=exact_json.digest(document))


class _ResultReader:
    def __init__(self, form: Form) -> None:
        self.uploads: list[Upload] = []
        self._has_paths = form.source == "surveyjs"
        self._names: dict[str | None, dict[str, Question]] = {}

    def level(self, level: Form | Question, given: dict[str, Any]) -> Answers:
        by_name = self._by_name(level)
        given = _filled(_with_cells_apart(given, by_name))
        # Reading an answer may take its comment out of these, or add what the answer has no room for.
        undeclared = {name: value for name, value in given.items() if name not in by_name}
        answers = {}
        for name, value in given.items():
            if (question := by_name.get(name)) and (stored := self._answer(question, name, value, undeclared)):
                answers[question.key] = stored
        answers = _in_order(answers, level.question_positions)
        for name, value in undeclared.items():
            key = name
            while key in answers or key in level.question_positions:
                key += "_"
            answers[key] = as_text(value)
        return answers

    def _by_name(self, level: Form | Question) -> dict[str, Question]:
        repeat = None if isinstance(level, Form) else level.key
        if repeat not in self._names:
            self._names[repeat] = {
                name_in_result(question) if self._has_paths else question.key: question for question in level.questions
            }
        return self._names[repeat]

    def _answer(self, question: Question, name: str, value: Any, undeclared: dict[str, Any]) -> Any:
        if question.type in PICK_ONE_TYPES | PICK_MANY_TYPES:
            return _choices(question, question, name, value, undeclared)
        match question.type:
            case "RANKING":
                return list(dict.fromkeys(_key(each, question.option_positions) for each in _listed(value)))
            case "RATE_SCALE" if question.options or isinstance(value, dict):
                return _scale(question, value)
            case "RATE_SCALE":
                return _key(value, question.column_positions)
            case "MATRIX":
                return _rows(question, value, lambda row: _matrix_row(question, row))
            case "FILE_UPLOAD":
                return self._files(question, name, value, undeclared)
            case "LOOKUP":
                return _not_looked_up(value)
            case "MULTIPLE_LOOKUP":
                return [_not_looked_up(each) for each in _listed(value)]
            case "REPEAT":
                entries = value if isinstance(value, list) else [value]
                return [self.level(question, _as_object(entry, question.key)) for entry in entries]
        if not question.options:
            return as_text(value)
        if isinstance(value, list) and len(value) == len(question.options):  # the two ends of a range
            value = dict(zip(question.option_positions, value, strict=True))
        return _rows(question, value, as_text)

    def _files(self, question: Question, name: str, value: Any, undeclared: dict[str, Any]) -> list[File]:
        files, rests = [], []
        for item in _listed(value):
            file, upload, rest = read_file(item, name)
            files.append(file)
            rests.append(rest)
            if upload:
                self.uploads.append(upload)
        if not is_empty(rests):
            _add(undeclared, f"{name}-details", rests)
        return files


def _with_cells_apart(given: dict[str, Any], by_name: dict[str, Question]) -> dict[str, Any]:
    """Move each cell of a matrix that has a question of its own out of its row."""
    apart = dict(given)
    for name, rows in given.items():
        if name in by_name and isinstance(rows, dict):
            apart[name] = {row: dict(cells) if isinstance(cells, dict) else cells for row, cells in rows.items()}
            for row, cells in apart[name].items():
                for column in list(cells) if isinstance(cells, dict) else ():
                    if (own := cell_name(name, row, column)) in by_name and own not in apart:
                        apart[own] = cells.pop(column)
    return apart


def _add(members: dict[str, Any], name: str, value: Any) -> None:
    key, number = name, len(members)
    while key in members:
        # Numbered after the first clash, or each of many blank names would be longer than the last.
        key, number = f"{name}_" if key == name else f"{name}_{number}", number + 1
    members[key] = value


def _filled(members: dict[str, Any]) -> dict[str, Any]:
    filled = {name: value for name, value in members.items() if not is_empty(value)}
    for value in [filled.pop(name) for name in list(filled) if not name.strip()]:
        _add(filled, "_", value)
    return filled


def _listed(value: Any) -> list[Any]:
    return [item for item in value if not is_empty(item)] if isinstance(value, list) else [value]


def _as_object(value: Any, name: str) -> dict[str, Any]:
    """A value as an object. One value where several were expected becomes an undeclared part."""
    return value if isinstance(value, dict) else {name: value}


def _in_order(members: dict[str, Any], positions: dict[str, int]) -> dict[str, Any]:
    return {key: members[key] for key in in_form_order(members, positions)}


def _key(value: Any, positions: dict[str, int]) -> str:
    return next((key for key in (as_text(value), as_key(value)) if key in positions), as_text(value))


def _rows(question: Question, value: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
    rows = {key: stored for key, row in _filled(_as_object(value, question.key)).items() if (stored := read(row))}
    return _in_order(rows, question.option_positions)


def _scale(question: Question, value: Any) -> Any:
    if not question.options:
        return as_text(value)
    return _rows(question, value, lambda step: _key(step, question.column_positions))


def _matrix_row(question: Question, row: Any) -> dict[str, Any]:
    positions = question.column_positions
    if all(column.input == "checkbox" for column in question.columns) and not isinstance(row, dict):
        return _in_order({_key(each, positions): True for each in _listed(row)}, positions)
    given = _filled(_as_object(row, question.key))
    undeclared = {name: value for name, value in given.items() if name not in positions}
    cells = {}
    for name in in_form_order(given.keys() & positions.keys(), positions):
        column, value = question.columns[positions[name]], given[name]
        if column.options:
            cells[name] = _choices(question, column, name, value, undeclared)
        elif column.input != "checkbox" or not isinstance(value, bool):
            cells[name] = as_text(value)
        elif value:
            cells[name] = True
    return cells | {name: as_text(value) for name, value in undeclared.items()}


def _choices(question: Question, holder: Question | Column, name: str, value: Any, undeclared: dict[str, Any]) -> Any:
    positions = holder.option_positions
    chosen: dict[str, Choice] = {}
    for item in _listed(value):
        choice = _choice(holder, item, (question.path or "").endswith(TYPED_IN_PLACE))
        if chosen.setdefault(choice_key(choice), choice) != choice:
            chosen[as_text(item)] = as_text(item)
    takes_text = (key for key in chosen if key in positions and holder.options[positions[key]].other)
    untyped = [key for key in takes_text if chosen[key] == key]
    if untyped and name + COMMENT_SUFFIX in undeclared:
        key = OTHER if OTHER in untyped else untyped[0]
        chosen[key] = {key: as_text(undeclared.pop(name + COMMENT_SUFFIX))}
    choices = list(_in_order(chosen, positions).values())
    several = holder.input == "listbox" if isinstance(holder, Column) else holder.type in PICK_MANY_TYPES
    return choices if several or len(choices) > 1 else choices[0]


def _choice(holder: Question | Column, item: Any, typed_in_place: bool) -> Choice:
    positions = holder.option_positions
    if isinstance(item, dict):
        # A choice with a comment is {"value": …, "comment": …}; `valuePropertyName` renames the first member.
        values = [value for name, value in _filled(item).items() if name != "comment"]
        if len(values) == 1 and not is_empty(item.get("comment")):
            return {_key(values[0], positions): as_text(item["comment"])}
        if len(values) == 1:
            item, typed_in_place = values[0], True  # in this shape SurveyJS never puts the text in a comment
    key = _key(item, positions)
    return {OTHER: key} if typed_in_place and key not in positions and OTHER in positions else key


def _not_looked_up(value: Any) -> LookedUp:
    """A lookup answer made from the id alone, since no data model is available here."""
    text = as_text(value)
    return LookedUp(id=text, name=text, values={"id": text})
