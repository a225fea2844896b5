"""Exports submissions as a CSV file, under the headings that an import reads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from formrelay.base.clock import as_datetime
from formrelay.base.exact_json import Number, number_or_text
from formrelay.formats.spreadsheets.export import FORMULA, ISSUED_COLUMNS
from formrelay.formats.spreadsheets.names import unspaced
from formrelay.forms.answers import Answers, Revision
from formrelay.forms.model import Column, Form, Option, Question, has_rows
from formrelay.forms.values import as_decimal, as_temporal

BYTE_ORDER_MARK = "\ufeff".encode()
"""Without it Excel takes the file for the computer's own code page."""

_ENVELOPE = (*ISSUED_COLUMNS, "key", "submitted_at", "by", "completed")
_MAX_UNANSWERED_COLUMNS = 2000

_Path = tuple[str | int, ...]  # keys, and the numbers of entries
SparseRow = tuple[list[str], dict[int, str]]
"""As they are written: the envelope's cells, and the answers by the number that the export gave their column."""


class CsvExport:
    """Writes a CSV export. The columns depend on the rows, so call `row` for all, then `header`, then `lines`."""

    def __init__(self, newest: Form) -> None:
        self._form = newest
        declared = islice(_declared(newest, ()), _MAX_UNANSWERED_COLUMNS)
        self._numbers = {path: number for number, path in enumerate(declared)}
        self._order: list[int] = []

    def row(self, revision: Revision) -> SparseRow:
        envelope = [
            str(revision.respondent_id),
            _as_text(revision.submission_id),
            str(revision.number),
            _as_text(revision.key or ""),
            as_datetime(revision.submitted_at).replace(tzinfo=None).isoformat(" ", "seconds"),
            _as_text(revision.by or ""),
            _as_text("yes" if revision.completed else "no"),
        ]
        numbers, cells = self._numbers, _cells(revision.form, revision.answers, ())
        return envelope, {numbers.setdefault(path, len(numbers)): cell for path, cell in cells}

    def header(self) -> bytes:
        paths = sorted(self._numbers, key=lambda path: _place(self._form, path))
        self._order = [self._numbers[path] for path in paths]
        headings = [_heading(path) for path in paths]
        questions = set(map(unspaced, headings))
        envelope = [f"submission.{name}" if unspaced(name) in questions else name for name in _ENVELOPE]
        return _csv([map(_as_text, _distinct([*envelope, *headings]))])

    def lines(self, rows: Iterable[SparseRow]) -> bytes:
        return _csv([*envelope, *map(cells.get, self._order)] for envelope, cells in rows)


def _csv(rows: Iterable[Iterable[str | None]]) -> bytes:
    return "".join(",".join([cell or "" for cell in row]) + "\r\n" for row in rows).encode()


def _as_text(cell: str) -> str:
    """A cell in quotes, because spreadsheets also split at semicolons and tabs.

    An apostrophe goes before text that a spreadsheet would run as a formula. A negative number is safe.
    """
    if FORMULA.match(cell) and not (cell[0] == "-" and as_decimal(cell) is not None):
        cell = "'" + cell
    return cell and '"' + cell.replace("\0", "\ufffd").replace('"', '""') + '"'


def _as_cell(box: Question | Option | Column | None, value: Any) -> str:
    """An answer's cell. Only a number or a date has no quotes."""
    text = _spelt(value)
    if box and box.input == "number" and isinstance(number_or_text(text), Number):
        return text
    return text if box and box.input == "date" and text == str(as_temporal(text, "date")) else _as_text(text)


def _part(parts: Sequence[Option | Column], position: int | None) -> Option | Column | None:
    return None if position is None else parts[position]


def _declared(level: Form | Question, prefix: _Path) -> Iterator[_Path]:
    for question in level.questions:
        path = (*prefix, question.key)
        if question.type == "REPEAT":
            yield from _declared(question, (*path, 1))
        elif question.type == "MATRIX":
            yield from ((*path, row.key, column.key) for row in question.options for column in question.columns)
        elif has_rows(question):
            yield from ((*path, row.key) for row in question.options)
        else:
            yield path


def _cells(level: Form | Question, answers: Answers, prefix: _Path) -> Iterator[tuple[_Path, str]]:
    for key, value in answers.items():
        path, position = (*prefix, key), level.question_positions.get(key)
        question = None if position is None else level.questions[position]
        if question is None or isinstance(value, str):
            yield path, _as_cell(question, value)
            continue
        match question.type:
            case "REPEAT":
                for number, entry in enumerate(value, 1):
                    yield from _cells(question, entry, (*path, number))
            case "MATRIX":
                for row, cells in value.items():
                    for key, cell in cells.items():
                        yield (
                            (*path, row, key),
                            _as_cell(_part(question.columns, question.column_positions.get(key)), cell),
                        )
            case "FILE_UPLOAD":
                yield path, _as_text("; ".join(file.get("url", file["name"]) for file in value))
            case "LOOKUP":
                yield path, _as_text(value["id"])
            case "MULTIPLE_LOOKUP":
                ids = "; ".join(each["id"] for each in value)
                yield path, _as_text(ids + ";" if len(value) == 1 and " " in ids else ids)
            case _ if has_rows(question):
                for row, text in value.items():
                    yield (*path, row), _as_cell(_part(question.options, question.option_positions.get(row)), text)
            case _:
                yield path, _as_text(_spelt(value))


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_spelt, value))
    if isinstance(value, dict):
        return "".join(f"{key}: {typed}" for key, typed in value.items())
    return "yes" if value is True else str(value)


def _heading(path: _Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def _place(form: Form, path: _Path) -> list[tuple[int, str]]:
    """The sort key of a column: the order of the newest version, then what that version lacks, at each level."""
    place: list[tuple[int, str]] = []
    level: Form | Question | None = form
    inner: list[dict[str, int]] = []
    for step in path:
        if isinstance(step, int):
            place.append((step, ""))
            continue
        positions = level.question_positions if level else inner.pop() if inner else {}
        place.append((positions.get(step, len(positions)), step))
        question: Question | None = level.questions[positions[step]] if level and step in positions else None
        level = question if question and question.type == "REPEAT" else None
        if question and not level:
            inner = [question.column_positions, question.option_positions]
    return place


def _distinct(headings: list[str]) -> Iterator[str]:
    """Number repeated headings. A key with a dot in it can equal the heading of another question's part."""
    seen: dict[str, int] = {}
    for heading in headings:
        seen[heading] = seen.get(heading, 0) + 1
        yield heading if seen[heading] == 1 else f"{heading} ({seen[heading]})"
