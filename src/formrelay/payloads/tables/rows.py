"""Turns a submission into rows. No answer is lost: one that has no column, or does not fit it, goes into `_extra`.
So does one that its columns hold only in part: a time with an offset, or an "other" text whose choice is unclear.

| type | value |
|---|---|
| `text`, `uuid` | `str`, which may hold NUL |
| `numeric` | `str`: the number as it was written |
| `date`, `time`, `timestamptz` | `date`; `time` as the clock showed it, with no offset; `datetime` with its offset |
| `double precision`, `integer`, `bigint`, `boolean` | `float`, `int`, `int`, `bool` |
| `text[]`, `jsonb` | `list` of `str`; `dict` |
"""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from msgspec import Struct

from formrelay.base.clock import SECOND
from formrelay.forms.answers import Answers, Revision, choice_key
from formrelay.forms.label import render_label
from formrelay.forms.model import Form, Question
from formrelay.forms.selection import select
from formrelay.forms.values import as_decimal, as_temporal
from formrelay.payloads.links import Links, file_link
from formrelay.payloads.simple import simple_answers
from formrelay.payloads.tables.columns import Kind, Source, slot_count, slots
from formrelay.payloads.tables.layout import MOST_COLUMNS, Layout, Level, Table
from formrelay.payloads.tables.names import as_name, plain

Row = list[Any]
"""A value or None for each of its table's `columns`."""

_Reader = Callable[[Any, Links], Any]

_EPOCH = datetime.fromtimestamp(0, UTC)
# What PostgreSQL's types can hold.
_MOST_DIGITS, _MOST_DECIMALS = 131_072, 16_383
_LARGEST_OFFSET = timedelta(hours=15, minutes=59)
_LONGEST_PATH = 1000  # bytes. `_path` is in the primary key, and an entry of an index has a limited size


class _Cell(Struct, gc=False):
    """Where one value goes. A place is the position of a table in its level, and of a column in that table's row."""

    read: _Reader  # gives None for a value that does not fit
    table: int
    column: int
    other: tuple[int, int] | None
    other_keys: frozenset[str]  # of the choices that take a text
    point: tuple[tuple[int, int], tuple[int, int]] | None


class _Plan(Struct):
    """Where the answers of one level of one version go."""

    level: Form | Question
    tables: list[Table]
    widths: list[int]
    path_name: str
    # A short cut for the commonest answers, by question key: those with one value, in the first table.
    texts: dict[str, int]  # the column of one that stays as it is, if it is text
    values: dict[str, _Cell]
    targets: dict[str, Any]  # by question key: a `_Cell`, a dict of them by the keys of parts, or a repeat's `_Plan`


class RowMaker:
    def __init__(self, layout: Layout, *, times_as_written: bool = False) -> None:
        """With `times_as_written`, an answer that fits a column of dates or times stays text, and keeps its offset."""
        self._readers = _READERS | (_AS_WRITTEN if times_as_written else {})
        self.layout = layout
        self._plans: dict[int, _Plan] = {}

    def rows(self, revision: Revision, links: Links) -> list[tuple[Table, Row]]:
        """Every row of a submission, cut down by the layout's `only`. The main table's is the first."""
        version = revision.form_version
        if version not in self._plans:
            self._plans[version] = self._plan(self.layout.versions[version - 1], None, "", 0)
        revision = select(revision, self.layout.only)
        own = [
            revision.submission_id,
            revision.respondent_id,
            revision.key,
            revision.number,
            version,
            _moment(revision.submitted_at),
            revision.by,
            None if revision.modified_at is None else _moment(revision.modified_at),
            revision.modified_by,
            bool(revision.completed),
            render_label(revision) or None,
        ]
        made: list[tuple[Table, Row]] = []
        _fill(self._plans[version], revision.answers, own, None, links, made)
        return made

    def _plan(self, holder: Form | Question, repeat: str | None, path_name: str, path_bytes: int) -> _Plan:
        level = self.layout.levels[repeat]
        targets: dict[str, Any] = {}
        for question in holder.questions:
            if question.type == "REPEAT":
                fits = path_bytes + len(question.key.encode()) <= _LONGEST_PATH
                name = question.key if fits else as_name(plain(question.key))
                targets[question.key] = self._plan(question, question.stable_key, name, path_bytes + len(name.encode()))
            elif slot_count(question) <= MOST_COLUMNS:
                _add_cells(level, question, targets, self._readers)
        cells = ((key, each) for key, each in targets.items() if type(each) is _Cell)
        values = {key: cell for key, cell in cells if not (cell.table or cell.point or cell.read is _time)}
        texts = {key: cell.column for key, cell in values.items() if cell.read in (_text, _choice)}
        widths = [len(table.columns) for table in level.tables]
        return _Plan(holder, level.tables, widths, path_name, texts, values, targets)


def _add_cells(level: Level, question: Question, targets: dict[str, Any], readers: dict[Kind, _Reader]) -> None:
    for slot in slots(question):
        places = [level.places.get(Source(question.stable_key, slot.parts, slot.kind, role)) for role in slot.roles]
        by_role = {role: place for role, place in zip(slot.roles, places, strict=True) if place}
        if "" in by_role:
            *outer, last = question.key, *slot.parts
            holder = targets
            for key in outer:
                holder = holder.setdefault(key, {})
            point = (by_role["lat"], by_role["lon"]) if "lon" in by_role else None
            holder[last] = _Cell(readers[slot.kind], *by_role[""], by_role.get("other"), slot.other_keys, point)


def _fill(
    plan: _Plan, answers: Answers, own: Row, path: str | None, links: Links, made: list[tuple[Table, Row]]
) -> None:
    """Add the rows of one submission or entry, and then those of its repeats. `own` ends before `_extra`."""
    first = own + [None] * (plan.widths[0] - len(own))
    rows, texts, values, extra = [first], plan.texts, plan.values, {}
    made.append((plan.tables[0], first))
    for part in range(1, len(plan.tables)):
        primary_key = own[: 1 if path is None else 2]
        rows.append(primary_key + [None] * (plan.widths[part] - len(primary_key)))
        made.append((plan.tables[part], rows[-1]))
    for key, value in answers.items():
        if key in texts and type(value) is str:
            first[texts[key]] = value
        elif key in values and (read := values[key].read(value, links)) is not None and type(read) is not tuple:
            first[values[key].column] = read
        elif type(target := plan.targets.get(key)) is _Plan:
            for index, entry in enumerate(value, 1):
                inner = f"{target.path_name}[{index}]" if path is None else f"{path}/{target.path_name}[{index}]"
                _fill(target, entry, [own[0], inner, path, index], inner, links, made)
        elif target is None:
            extra[key] = simple_answers(plan.level, {key: value}, links)[key]
        elif (left := _place(target, value, rows, links)) is not None:
            extra[key] = left
    first[len(own)] = extra or None


def _place(target: Any, value: Any, rows: list[Row], links: Links) -> Any:
    """Put a value into its columns. Return what they do not hold of it, or None."""
    if type(target) is not _Cell:
        if target is None or not isinstance(value, dict):
            return value
        left = ((key, _place(target.get(key), part, rows, links)) for key, part in value.items())
        return {key: part for key, part in left if part is not None} or None
    if (read := target.read(value, links)) is None:
        return value
    is_whole = True
    if type(read) is tuple:
        if target.other is None:
            return value
        read, rows[target.other[0]][target.other[1]] = read
        if isinstance(value, list):
            typed = [choice_key(choice) for choice in value if isinstance(choice, dict)]
            is_whole = len(typed) == 1 and typed == [key for key in read if key in target.other_keys]
    elif type(read) is time and read.tzinfo:
        read, is_whole = read.replace(tzinfo=None), False
    elif target.point and (point := _point(read)):
        for (table, column), degrees in zip(target.point, point, strict=True):
            rows[table][column] = degrees
    rows[target.table][target.column] = read
    return None if is_whole else value


def _moment(at: int) -> datetime:
    return _EPOCH + timedelta(0, 0, at * 1_000_000 // SECOND)


def _text(value: Any, links: Links) -> str | None:
    return value if isinstance(value, str) else None


def _number(value: Any, links: Links) -> str | None:
    if not isinstance(value, str):
        return None
    if len(value) < 20 and value.isascii() and value.replace(".", "", 1).isdigit():
        return value
    number = as_decimal(value)
    if number is None or number.adjusted() >= _MOST_DIGITS or int(number.as_tuple().exponent) < -_MOST_DECIMALS:
        return None
    return value.strip()


def _date(value: Any, links: Links) -> Any:
    if not isinstance(value, str):
        return None
    if len(value) == 10 and value[7] == "-":  # the usual spelling needs no other check
        try:
            return date.fromisoformat(value)
        except ValueError:
            return None
    return as_temporal(value, "date")


def _time(value: Any, links: Links) -> time | None:
    read = as_temporal(value, "time") if isinstance(value, str) else None
    return read if isinstance(read, time) else None


def _datetime(value: Any, links: Links) -> datetime | None:
    read = as_temporal(value, "datetime") if isinstance(value, str) else None
    if not isinstance(read, datetime):
        return None
    if (offset := read.utcoffset()) is None:
        return read.replace(tzinfo=UTC)
    return read if abs(offset) <= _LARGEST_OFFSET and not offset.microseconds else None


def _point(text: str) -> tuple[float, float] | None:
    """The latitude and longitude of a place that is a single point."""
    numbers = text.strip().removesuffix(";").replace(",", " ").split()
    if len(numbers) < 2 or any(as_decimal(each) is None for each in numbers):
        return None
    point = float(numbers[0]), float(numbers[1])
    return point if all(map(math.isfinite, point)) else None


def _choice(value: Any, links: Links) -> str | tuple[str, str] | None:
    """The key, or the key and the text that was typed for it."""
    if isinstance(value, dict) and len(value) == 1:
        return next(iter(value.items()))
    return value if isinstance(value, str) else None


def _choices(value: Any, links: Links) -> list[str] | tuple[list[str], str] | None:
    if not isinstance(value, list):
        return None
    if dict not in map(type, value):
        return value
    typed = (text for choice in value if isinstance(choice, dict) for text in choice.values())
    return [choice_key(choice) for choice in value], "\n".join(typed)


_READERS: dict[Kind, _Reader] = {
    "text": _text,
    "geo": _text,
    "number": _number,
    "date": _date,
    "time": _time,
    "datetime": _datetime,
    "choice": _choice,
    "choices": _choices,
    "checkbox": lambda value, links: True if value is True else None,
    "file": lambda value, links: "\n".join(file_link(file, links) or file["name"] for file in value),
    "lookup": lambda value, links: value["id"],
    "lookups": lambda value, links: [looked_up["id"] for looked_up in value],
}
_AS_WRITTEN: dict[Kind, _Reader] = {
    "date": lambda value, links: _date(value, links) and value,
    "time": lambda value, links: _time(value, links) and value,
    "datetime": lambda value, links: _datetime(value, links) and value,
}
