"""Writes an xlsx workbook row by row, in constant memory, and within the limits of spreadsheet programs.

The libraries for this keep a named temporary file for each sheet, and give the first byte only after the last row.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import count
from typing import IO
from xml.sax.saxutils import quoteattr

from formrelay.formats.spreadsheets.export import LONG_TEXT_HEADINGS, continued

MOST_ROWS = 1_048_576
_MOST_SHEET_BYTES = 1800 * 1024 * 1024  # a larger member of a zip file needs extensions that some programs lack
_LONGEST_TEXT = 32_767  # this and the length of a name are in UTF-16 units
_LONGEST_NAME = 31
_PIECE = 16_000  # characters, each of which may be two units
_MOST_DIGITS = 15
_MOST_DECIMALS = 20
_BUFFER = 256 * 1024

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.([0-9]+))?")
_NEEDS_ESCAPE = re.compile(r"[&<>\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_DAY_ZERO = datetime.fromisoformat("1899-12-30")
_FIRST_DAY = date(1900, 3, 1)  # programs disagree about earlier ones
_DAY = timedelta(days=1)

# A cell's style is its position here. A number's format has its decimals, so that 31.50 shows as it was written.
_FORMATS = (
    *("General", "@", "@", "yyyy-mm-dd", "hh:mm:ss", "yyyy-mm-dd hh:mm:ss", 'yyyy-mm-dd hh:mm:ss" UTC"', "0"),
    *("0." + "0" * decimals for decimals in range(1, _MOST_DECIMALS + 1)),
)
_HEADING, _TEXT, _DATE, _TIME, _DATETIME, _UTC_DATETIME, _WHOLE_NUMBER = range(1, 8)

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_TYPES = "application/vnd.openxmlformats-officedocument.spreadsheetml"
MEDIA_TYPE = f"{_TYPES}.sheet"
_SHEET_END = b"</sheetData></worksheet>"

Cell = str
"""A cell's XML after its address, as `WorkbookWriter.text` and the functions here make it."""


def number(written: str) -> Cell | None:
    """None if a spreadsheet would change the number, as it would `007`, `1e3` and one of 16 digits."""
    plain = _PLAIN_NUMBER.fullmatch(written)
    if not plain or (decimals := len(plain[1] or "")) > _MOST_DECIMALS:
        return None
    digits = len(written.replace(".", "").lstrip("-0"))
    if digits > _MOST_DIGITS or (not digits and written[0] == "-"):
        return None
    return f' s="{_WHOLE_NUMBER + decimals}"><v>{written}</v></c>'


def temporal(value: date | time) -> Cell | None:
    """None if a spreadsheet would change the value: its cells have no UTC offset, and end at milliseconds."""
    if isinstance(value, time):
        style, moment, fits = _TIME, datetime.combine(_DAY_ZERO, value), value.tzinfo is None
    elif isinstance(value, datetime):
        style, moment = _UTC_DATETIME if value.tzinfo else _DATETIME, value.replace(tzinfo=None)
        fits = not value.utcoffset() and value.date() >= _FIRST_DAY
    else:
        style, moment, fits = _DATE, datetime.combine(value, time()), value >= _FIRST_DAY
    if not fits or moment.microsecond % 1000:
        return None
    return f' s="{style}"><v>{(moment - _DAY_ZERO) / _DAY}</v></c>'


def boolean(value: bool) -> Cell:
    return f' t="b"><v>{value:d}</v></c>'


def _text(text: str, style: int = _TEXT) -> Cell:
    escaped = _NEEDS_ESCAPE.sub(lambda found: _ENTITIES.get(found[0]) or f"_x{ord(found[0]):04X}_", text)
    space = ' xml:space="preserve"' if text != text.strip() or "\n" in text else ""
    return f' s="{style}" t="inlineStr"><is><t{space}>{escaped}</t></is></c>'


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


class Sheet:
    def __init__(self, name: str, headings: Sequence[str]) -> None:
        self.name = name
        self.headings = headings
        self.letters = [_letters(column) for column in range(len(headings))]
        self.rows = 0
        self.size = 0
        self.waiting: list[bytes] = []
        self.spooled: list[tuple[int, int]] = []  # the offset and length of each compressed piece
        self.sequels: list[Sheet] = []  # the sheets on which it continues


class WorkbookWriter:
    """The first sheet goes straight to `out`. The others wait in `spool`, since a zip file takes one at a time."""

    def __init__(self, out: IO[bytes], spool: IO[bytes], long_texts_name: str) -> None:
        self._archive = zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=3)
        self._archive.writestr("_rels/.rels", _relationships([("officeDocument", "xl/workbook.xml")]))
        self._archive.writestr("xl/styles.xml", _styles())
        self._member = self._archive.open("xl/worksheets/sheet1.xml", "w")
        self._spool = spool
        self._sheets: list[Sheet] = []
        self._names = {"history"}  # Excel keeps it for itself
        self._waiting_bytes = 0
        self._long_texts_name = long_texts_name
        self._long_texts: Sheet | None = None
        self._long_text_numbers = count(1)

    def add_sheet(self, name: str, headings: Sequence[str]) -> Sheet:
        """`name` has none of the characters that a sheet's name cannot have. It is shortened and made unique."""
        self._sheets.append(self._new_sheet(name, headings, ""))
        return self._sheets[-1]

    def add_row(self, sheet: Sheet, cells: Sequence[Cell | None]) -> None:
        last = sheet.sequels[-1] if sheet.sequels else sheet
        if last.rows >= MOST_ROWS or last.size >= _MOST_SHEET_BYTES:
            last = self._new_sheet(sheet.name, sheet.headings, f" ({len(sheet.sequels) + 2})")
            sheet.sequels.append(last)
        self._add_row(last, cells)
        if self._waiting_bytes > _BUFFER:
            self._flush()

    def text(self, text: str) -> Cell:
        """A text that is too long for a cell continues on a sheet of its own, and the cell says where."""
        if len(text) <= _PIECE or _units(text) <= _LONGEST_TEXT:
            return _text(text)
        sheet = self._long_texts = self._long_texts or self.add_sheet(self._long_texts_name, LONG_TEXT_HEADINGS)
        which = next(self._long_text_numbers)
        for part, start in enumerate(range(_PIECE, len(text), _PIECE), 2):
            self.add_row(sheet, [number(str(which)), number(str(part)), _text(text[start : start + _PIECE])])
        return _text(continued(text[:_PIECE], sheet.name, which))

    def finish(self) -> Iterator[None]:
        """Write the rest of the workbook. It yields after each piece, so that the caller can empty `out`."""
        self._flush()
        sheets = self._all_sheets()
        for position, sheet in enumerate(sheets, 1):
            if position > 1:
                self._member = self._archive.open(f"xl/worksheets/sheet{position}.xml", "w")
            for offset, length in sheet.spooled:
                self._spool.seek(offset)
                self._member.write(zlib.decompress(self._spool.read(length)))
                yield
            self._member.write(_SHEET_END)
            self._member.close()
        parts = [("worksheet", f"worksheets/sheet{position}.xml") for position in range(1, len(sheets) + 1)]
        parts.append(("styles", "styles.xml"))
        self._archive.writestr("xl/workbook.xml", _workbook(sheets))
        self._archive.writestr("xl/_rels/workbook.xml.rels", _relationships(parts))
        self._archive.writestr("[Content_Types].xml", _content_types(parts))
        self._archive.close()

    def close(self) -> None:
        """Release the archive, also if it is unfinished."""
        for each in (self._member, self._archive):
            with suppress(OSError):
                each.close()

    def _all_sheets(self) -> list[Sheet]:
        return [each for sheet in self._sheets for each in (sheet, *sheet.sequels)]

    def _new_sheet(self, name: str, headings: Sequence[str], ending: str) -> Sheet:
        names = (_shortened(name, f"~{tries}{ending}" if tries > 1 else ending) for tries in count(1))
        sheet = Sheet(next(each for each in names if each.casefold() not in self._names), headings)
        self._names.add(sheet.name.casefold())
        sheet.waiting.append(
            f'{_XML}<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0">'
            '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
            f'<cols><col min="1" max="{len(headings)}" width="24" customWidth="1"/></cols><sheetData>'.encode()
        )
        self._add_row(sheet, [_text(heading, _HEADING) for heading in headings])
        return sheet

    def _add_row(self, sheet: Sheet, cells: Sequence[Cell | None]) -> None:
        sheet.rows += 1
        row = str(sheet.rows)
        filled = [f'<c r="{letters}{row}"{cell}' for letters, cell in zip(sheet.letters, cells, strict=True) if cell]
        sheet.waiting.append(f'<row r="{row}">{"".join(filled)}</row>'.encode())
        sheet.size += len(sheet.waiting[-1])
        self._waiting_bytes += len(sheet.waiting[-1])

    def _flush(self) -> None:
        for sheet in self._all_sheets():
            if sheet is self._sheets[0]:
                self._member.write(b"".join(sheet.waiting))
            elif sheet.waiting:
                sheet.spooled.append((self._spool.tell(), self._spool.write(zlib.compress(b"".join(sheet.waiting), 1))))
            sheet.waiting.clear()
        self._waiting_bytes = 0


def _shortened(name: str, ending: str) -> str:
    """A name that is too long loses its middle, since its end tells a form's sheets apart."""
    start, end = name[:12], name[12:]
    while _units(start + end + ending) > _LONGEST_NAME:
        start, end = (start, "…" + end[2:]) if len(end) > 1 else (start[:-1], end)
    return start + end + ending


def _relationships(parts: Sequence[tuple[str, str]]) -> str:
    each = (
        f'<Relationship Id="rId{position}" Type="{_RELATIONS}/{kind}" Target="{path}"/>'
        for position, (kind, path) in enumerate(parts, 1)
    )
    return f'{_XML}<Relationships xmlns="{_PACKAGE}/relationships">{"".join(each)}</Relationships>'


def _content_types(parts: Sequence[tuple[str, str]]) -> str:
    each = (
        f'<Override PartName="/xl/{path}" ContentType="{_TYPES}.{kind}+xml"/>'
        for kind, path in (("sheet.main", "workbook.xml"), *parts)
    )
    return (
        f'{_XML}<Types xmlns="{_PACKAGE}/content-types"><Default Extension="xml" ContentType="application/xml"/>'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f"{''.join(each)}</Types>"
    )


def _workbook(sheets: Sequence[Sheet]) -> str:
    each = (f'<sheet name={quoteattr(sheet.name)} sheetId="{n}" r:id="rId{n}"/>' for n, sheet in enumerate(sheets, 1))
    return (
        f'{_XML}<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}">'
        f"<bookViews><workbookView/></bookViews><sheets>{''.join(each)}</sheets></workbook>"
    )


def _styles() -> str:
    ids = {"General": 0, "@": 49}  # these are built in, and the ids of a workbook's own formats start at 164
    own = {code: 164 + position for position, code in enumerate(_FORMATS) if code not in ids}
    formats = (f'<numFmt numFmtId="{each}" formatCode={quoteattr(code)}/>' for code, each in own.items())
    styles = (
        f'<xf numFmtId="{(ids | own)[code]}" fontId="{style == _HEADING:d}" fillId="0" borderId="0" xfId="0" '
        'applyNumberFormat="1" applyFont="1"/>'
        for style, code in enumerate(_FORMATS)
    )
    font = '<sz val="11"/><name val="Calibri"/></font>'
    return (
        f'{_XML}<styleSheet xmlns="{_MAIN}"><numFmts count="{len(own)}">{"".join(formats)}</numFmts>'
        f'<fonts count="2"><font>{font}<font><b/>{font}</fonts><fills count="2">'
        '<fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
        f'<cellXfs count="{len(_FORMATS)}">{"".join(styles)}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )
