"""The one table in a CSV or xlsx file: its headings, and the rows below them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.tables.delimited import Delimited, marked_encoding
from formrelay.formats.tables.header import Header, Recognise, Row, find_header
from formrelay.formats.tables.names import unspaced
from formrelay.formats.tables.workbook import Workbook, is_workbook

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


def is_table(data: bytes) -> bool:
    """Whether a file is a workbook, or text that is neither XML nor JSON."""
    if is_workbook(data):
        return True
    start = data[:4096].decode(marked_encoding(data) or "utf-8", "replace").replace("\0", "")
    return bool(start.strip()) and not _JSON_OR_XML.match(start)


def open_table(data: bytes, recognise: Recognise, encoding: str | None, limits: Limits) -> Table:
    if is_workbook(data):
        header, rows = _in_workbook(Workbook(data, limits), recognise)
    elif data.strip() and not is_table(data):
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
                "Hide or delete the sheets that are not meant, or save each as a file of its own."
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
