"""Finds the one table in a CSV or xlsx file: its header below any titles and notes, and the rows below that."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.delimited import Delimited, marked_encoding
from formrelay.formats.spreadsheets.names import unspaced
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
    rows: Iterator[Row]  # none is empty, and each has one cell for each heading


def is_spreadsheet(data: bytes) -> bool:
    """Whether a file is a workbook, or text that is neither XML nor JSON."""
    if is_workbook(data):
        return True
    start = data[:4096].decode(marked_encoding(data) or "utf-8", "replace").replace("\0", "")
    return bool(start.strip()) and not _JSON_OR_XML.match(start)


def open_table(data: bytes, recognise: Recognise, encoding: str | None, limits: Limits) -> Table:
    if is_workbook(data):
        header, rows = _in_workbook(Workbook(data, limits), recognise)
    elif data.strip() and not is_spreadsheet(data):
        raise BadContent("The file holds no table: it looks like JSON or XML. Give a CSV or xlsx file.")
    else:
        header, rows = _in_text(Delimited(data, encoding), recognise)
    headings = tuple(str(cell) for cell in header.cells if cell)
    return Table(header.number, headings, _without_total(_body(header, _tidy(rows))))


def _in_text(text: Delimited, recognise: Recognise) -> tuple[Header, Iterator[Row]]:
    headers = {
        separator: header
        for separator in text.separators
        if (header := _header(text.rows(separator, strict=False), recognise))
    }
    if len(headers) < len(text.separators):
        raise BadContent(_EMPTY)
    best = max(headers, key=lambda each: (headers[each].score, headers[each].regularity, headers[each].width))
    return headers[best], text.rows(best, strict=True)


def _in_workbook(workbook: Workbook, recognise: Recognise) -> tuple[Header, Iterator[Row]]:
    headers = {sheet: header for sheet in workbook.sheets if (header := _header(workbook.rows(sheet), recognise))}
    if not headers:
        raise BadContent(_EMPTY)
    ranks = {sheet: (header.score, header.width > 1) for sheet, header in headers.items()}
    best = max(ranks, key=ranks.__getitem__)
    headings = {unspaced(cell) for cell in headers[best].cells if cell}
    for sheet, header in headers.items():
        shared = headings.intersection(map(unspaced, header.cells))
        if sheet != best and (ranks[sheet] == ranks[best] or len(shared) > max(1, len(headings) / 2)):
            raise BadContent(
                f"The sheets {quoted(best)} and {quoted(sheet)} could both be the table. "
                "Hide or delete the other sheets, or save each as a file of its own."
            )
    return headers[best], workbook.rows(best)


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
