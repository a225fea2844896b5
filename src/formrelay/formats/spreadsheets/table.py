"""Finds the table in a CSV file or in each sheet: its header below any titles and notes, and the rows below that."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.delimited import Delimited, marked_encoding
from formrelay.formats.spreadsheets.names import unspaced
from formrelay.formats.spreadsheets.source import Source, start_of
from formrelay.formats.spreadsheets.workbook import Workbook, is_workbook

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

Recognise = Callable[[str], int]
"""How strongly a cell suggests that its row is the header. `SURE` in one row settles it."""

SURE = 2
_YEAR = re.compile(r"\b(19|20)[0-9]{2}\b")


class Header(NamedTuple):
    number: int
    cells: list[str]
    score: int
    regularity: float  # the share of rows below that have as many cells

    @property
    def width(self) -> int:
        return _width(self.cells)


def find_header(rows: Sequence[Row], recognise: Recognise) -> Header:
    """Find the header among the first rows of a table. `rows` must have no empty ones."""
    scores = [sum(recognise(cell) for cell in set(cells) if cell) for _, cells in rows]
    if max(scores) >= SURE:
        index = scores.index(max(scores))
    else:
        index = next(at for at in range(len(rows)) if scores[at] or not _is_title(rows[at:]))
    number, cells = rows[index]
    alike = sum(len(below) == len(cells) for _, below in rows[index:]) if _width(cells) > 1 else 0
    return Header(number, cells, scores[index], alike / len(rows[index:]))


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_title(rows: Sequence[Row]) -> bool:
    """Whether the first of `rows` is a title. If unsure it is not, so that data is never taken as the header."""
    if len(rows) == 1:
        return False
    (number, cells), (next_number, next_cells) = rows[:2]
    width, usual_width = _width(cells), median_high(_width(below) for _, below in rows[1:])
    first = next(filter(None, cells))
    if width <= 2 and first.endswith(":"):
        return True
    if width == 1:
        return usual_width > 1 or (next_number > number + 1 and " " in first)
    gap = next((at for at in range(1, len(rows)) if rows[at][0] > rows[at - 1][0] + 1), None)
    if gap is not None:
        widest, below = max(_width(above) for _, above in rows[:gap]), rows[gap][1]
        if widest < _width(below):
            return _is_words(below)
        if widest == _width(below) and _YEAR.search(" ".join(cells)) and not re.search(r"\d", "".join(below)):
            return True
    lacks_one_heading = len(cells) == len(next_cells) == width + 1
    is_narrow = width < usual_width <= _width(next_cells) and not lacks_one_heading
    return is_narrow and len(rows) > 2 and _is_words(next_cells)


def _is_words(cells: list[str]) -> bool:
    """Whether a row could be a header: objects mostly have a number somewhere, or a digit in their id."""
    filled = list(filter(None, cells))
    return not any(map(str.isdigit, filled[0])) and not any(cell[0].isdigit() for cell in filled)


_ROWS_SEARCHED = 50
_CODE_FENCE = re.compile(r"```\w*")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+]?[0-9][0-9.,\s]*")
# A title may start with a bracket too, as in "[Draft] Visits".
_JSON_OR_XML = re.compile(r'\s*(<[?!]|<[^\W\d][^,;<>]*>\s*(<|$)|<[\w:.-]+\s+[\w:.-]+\s*=|\{|\[\s*([\[\]{"]|$))')
_EMPTY = "The file is empty. A table needs a row of headings."


class Table(NamedTuple):
    header_row: int
    headings: tuple[str, ...]
    read: Callable[[], Iterator[Row]]
    score: int = 0  # of its header
    name: str = ""  # needed only where there are several
    kind: str = "Sheet"
    hidden: bool = False
    read_untrimmed: Callable[[], Iterator[Row]] | None = None

    @property
    def rows(self) -> Iterator[Row]:
        """The rows, read anew each time. None is empty, and each has one cell for each heading."""
        return self._named(self.read)

    @property
    def untrimmed_rows(self) -> Iterator[Row]:
        """The rows, with the text of a workbook's cells exactly as it is."""
        return self._named(self.read_untrimmed or self.read)

    def _named(self, read: Callable[[], Iterator[Row]]) -> Iterator[Row]:
        try:
            yield from read()
        except BadContent as error:
            raise BadContent(f"{self.kind} {quoted(self.name)}: {error}" if self.name else str(error)) from None

    def place(self, number: int, column: int | None = None) -> str:
        row = f"{self.kind} {quoted(self.name)}, row {number}" if self.name else f"Row {number}"
        return row if column is None else f"{row}, column {quoted(self.headings[column])}"


def is_spreadsheet(data: bytes) -> bool:
    """Whether a file is a workbook, or text that is neither XML nor JSON."""
    if is_workbook(data):
        return True
    start = data[:4096].decode(marked_encoding(data) or "utf-8", "replace").replace("\0", "")
    return bool(start.strip()) and not _JSON_OR_XML.match(start)


def open_table(source: Source, recognise: Recognise, encoding: str | None, limits: Limits) -> Table:
    return main_table(open_tables(source, recognise, encoding, limits))


def open_tables(source: Source, recognise: Recognise, encoding: str | None, limits: Limits) -> list[Table]:
    """The table of a CSV file, or one for each sheet that is not empty."""
    start = start_of(source)
    if is_workbook(start):
        return _in_workbook(Workbook(source, limits), recognise)
    if start.strip() and not is_spreadsheet(start):
        raise BadContent("The file holds no table: it looks like JSON or XML. Give a CSV or xlsx file.")
    return [_in_text(Delimited(source, encoding), recognise)]


def _table(header: Header, rows: Callable[[], Iterator[Row]]) -> Table:
    headings = tuple(str(cell) for cell in header.cells if cell)
    return Table(header.number, headings, lambda: _without_total(_body(header, _tidy(rows()))), header.score)


def _untrimmed(header: Header, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    return _without_total(_body(header, (row for row in rows() if any(map(str.strip, row[1])))))


def _in_text(text: Delimited, recognise: Recognise) -> Table:
    headers = {
        separator: header
        for separator in text.separators
        if (header := _header(text.rows(separator, strict=False), recognise))
    }
    if len(headers) < len(text.separators):
        raise BadContent(_EMPTY)
    best = max(headers, key=lambda each: (headers[each].score, headers[each].regularity, headers[each].width))
    return _table(headers[best], partial(text.rows, best, strict=True))


def _in_workbook(workbook: Workbook, recognise: Recognise) -> list[Table]:
    tables = []
    for sheet in (*workbook.sheets, *workbook.hidden):
        hidden = sheet in workbook.hidden
        with suppress(*[BadContent] * hidden):
            if header := _header(workbook.rows(sheet), recognise):
                rows = partial(workbook.rows, sheet)
                untrimmed = partial(_untrimmed, header, rows)
                tables.append(_table(header, rows)._replace(name=sheet, hidden=hidden, read_untrimmed=untrimmed))
    return tables if len(tables) != 1 else [tables[0]._replace(name="")]


def main_table(tables: Sequence[Table]) -> Table:
    """The one table that is meant, among sheets of notes and hidden ones."""

    def rank(table: Table) -> tuple[int, bool]:
        return table.score, len(table.headings) > 1

    shown = [table for table in tables if not table.hidden]
    if not shown:
        raise BadContent(_EMPTY)
    best = max(shown, key=rank)
    headings = set(map(unspaced, best.headings))
    for table in shown:
        shared = headings.intersection(map(unspaced, table.headings))
        if table is not best and (rank(table) == rank(best) or len(shared) > max(1, len(headings) / 2)):
            raise BadContent(
                f"The sheets {quoted(best.name)} and {quoted(table.name)} could both be the table. "
                "Hide or delete the other sheets, or save each as a file of its own."
            )
    return best


def _header(rows: Iterable[Row], recognise: Recognise) -> Header | None:
    first_rows = list(islice(_tidy(rows), _ROWS_SEARCHED))
    return find_header(first_rows, recognise) if first_rows else None


def _tidy(rows: Iterable[Row]) -> Iterator[Row]:
    for number, cells in rows:
        tidied = [unicodedata.normalize("NFC", cell.strip()) if type(cell) is str else cell for cell in cells]
        if any(tidied) and not (len(tidied) == 1 and _CODE_FENCE.fullmatch(tidied[0])):
            yield number, tidied


def _body(header: Header, rows: Iterable[Row]) -> Iterator[Row]:
    headed = [index for index, heading in enumerate(header.cells) if heading]
    for number, cells in rows:
        # Files that were joined end to end repeat their header.
        if number <= header.number or cells == header.cells:
            continue
        if not len(cells) == len(header.cells) == len(headed):
            for index, cell in enumerate(cells):
                if cell and (index >= len(header.cells) or not header.cells[index]):
                    raise BadContent(
                        f"Row {number}, column {index + 1}: {quoted(cell)} has no heading in row {header.number}. "
                        "Give the column a heading or, if a cell holds the separator, put that cell in quotes."
                    )
            cells = [cells[index] if index < len(cells) else "" for index in headed]
        yield number, cells


def _without_total(rows: Iterable[Row]) -> Iterator[Row]:
    last = None
    for row in rows:
        if last:
            yield last
        last = row
    if last:
        label, *figures = filter(None, last[1])
        if _TOTAL.fullmatch(label) and (figures or len(last[1]) > 1) and all(map(_FIGURE.fullmatch, figures)):
            raise BadContent(
                f"Row {last[0]}: {quoted(label)} looks like a row of totals. Delete it or, if it is data, move it up."
            )
        yield last
