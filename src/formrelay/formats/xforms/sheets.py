"""The sheets of an XLSForm workbook, and the places in them that messages name."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from formrelay.base.caches import cached_by_text
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.workbook import ZIP_SIGNATURE, Workbook, check_unpacked_size
from formrelay.formats.xforms.choices import Row

SHEET_NAMES = ("survey", "choices", "settings", "external_choices", "entities", "osm")
NUMBER = "#"  # the key under which a row keeps its number, while rows are added around it

Sheets = dict[str, Any]  # as pyxform takes them: the rows of each sheet, and its columns under `<sheet>_header`

_OTHER_HEADINGS = {"command": "type", "tag": "name", "value": "name", "caption": "label", "calculate": "calculation"}


def read_sheets(data: bytes, limits: Limits) -> Sheets:
    from pyxform.xls2json_backends import xls_to_dict, xlsx_to_dict

    check_unpacked_size(data, limits)
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other things that a form does not use
            sheets: Sheets = (xlsx_to_dict if data.startswith(ZIP_SIGNATURE) else xls_to_dict)(data)
    except Exception as error:  # the readers under pyxform raise whatever a damaged file makes them meet
        if str(error).startswith("Duplicate column header"):
            raise _repeated_heading(data, str(error).partition(": ")[2], limits) from None
        raise BadContent(f"The file cannot be read as an Excel workbook: {error}. Save the form as .xlsx.") from None
    typed = any(standard_heading(each) == "type" for row in sheets.get("survey_header", ()) for each in row)
    # pyxform takes a workbook's only sheet as the survey, whatever its name.
    if not typed and "survey" not in map(str.lower, sheets["sheet_names"]):
        found = ", ".join(map(quoted, sheets["sheet_names"][:20]))
        raise BadContent(f'The workbook is not an XLSForm: it has no sheet called "survey", only {found}.')
    if not typed:
        raise BadContent(
            'Sheet "survey", row 1, has no heading "type". An XLSForm has its headings (type, name, label) in the '
            "first row: remove any title or empty rows above them."
        )
    return sheets


def _repeated_heading(data: bytes, heading: str, limits: Limits) -> BadContent:
    repeating = (name for name, headings in _first_rows(data, limits) if Counter(map(str.strip, headings))[heading] > 1)
    sheet = min(repeating, key=lambda name: name.lower() not in SHEET_NAMES, default="survey")
    return BadContent(f"{place(sheet, 1)}: two columns have the heading {quoted(heading)}. Remove or rename one.")


def _first_rows(data: bytes, limits: Limits) -> Iterator[tuple[str, list[str]]]:
    if data.startswith(ZIP_SIGNATURE):
        workbook = Workbook(data, limits)
        yield from ((name, next(workbook.rows(name), (1, []))[1]) for name in workbook.sheets)


@cached_by_text
def standard_heading(heading: str) -> str:
    """A heading in its usual spelling: `Label:French` is `label::French`, and `list name` is `list_name`."""
    first, *rest = (part.strip() for part in re.split("::" if "::" in heading else ":", heading))
    first = "_".join(first.lower().split())
    return "::".join([_OTHER_HEADINGS.get(first, first), *rest])


def cell(row: Row, column: str) -> str:
    return row.get(column) or next((text for heading, text in row.items() if standard_heading(heading) == column), "")


def is_disabled(row: Row) -> bool:
    return cell(row, "disabled") in ("yes", "Yes", "YES", "true", "True", "TRUE", "true()")


def numbered(rows: list[Row]) -> list[Row]:
    return [row and row | {NUMBER: str(number)} for number, row in enumerate(rows, 2)]


def place(sheet: str, number: int | str, name: str = "", column: str = "") -> str:
    named = f" ({quoted(name)})" if name else ""
    return f"Sheet {quoted(sheet)}, row {number}{named}" + (f", column {quoted(column)}" if column else "")
