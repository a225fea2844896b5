"""Turns an XLSForm into an XForm. pyxform is slow to import, so that waits until it is needed."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.workbook import ZIP_SIGNATURE, check_unpacked_size
from formrelay.formats.xforms.choices import Row
from formrelay.formats.xforms.kobo_groups import expand_groups
from formrelay.formats.xforms.xform import encrypted
from formrelay.forms.values import read_weight

SHEET_NAMES = ("survey", "choices", "settings", "external_choices", "entities", "osm")

Sheets = dict[str, Any]  # as pyxform takes them: the rows of each sheet, and its columns under `<sheet>_header`


class Converted(Struct, frozen=True):
    xform: bytes
    notes: frozenset[str]  # their paths
    itemsets: bytes | None  # the `external_choices` sheet, as CSV


def read_sheets(data: bytes, limits: Limits) -> Sheets:
    from pyxform.xls2json_backends import xls_to_dict, xlsx_to_dict

    check_unpacked_size(data, limits)
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other things that a form does not use
            sheets: Sheets = (xlsx_to_dict if data.startswith(ZIP_SIGNATURE) else xls_to_dict)(data)
    except Exception as error:  # the readers under pyxform raise whatever a damaged file makes them meet
        if str(error).startswith("Duplicate column header"):
            raise BadContent(f"The XLSForm is not valid. Row 1 of a sheet has this fault: {error}. Keep one.") from None
        raise BadContent(f"The file cannot be read as an Excel workbook: {error}. Save the form as .xlsx.") from None
    if "survey" not in sheets:
        found = ", ".join(f'"{name}"' for name in sheets["sheet_names"][:20])
        raise BadContent(f'The workbook is not an XLSForm: it has no sheet called "survey", only {found}.')
    if not any(heading.lower() in ("type", "command") for row in sheets["survey_header"] for heading in row):
        raise BadContent(
            'Sheet "survey", row 1, has no heading "type". An XLSForm has its headings (type, name, label) in the '
            "first row: remove any title or empty rows above them."
        )
    return sheets


def convert(sheets: Sheets, fallback_key: str, limits: Limits) -> Converted:
    """Run pyxform step by step, because only its survey object knows which questions are notes."""
    from pyxform import create_survey_element_from_dict
    from pyxform.utils import has_external_choices
    from pyxform.xls2json import workbook_to_json
    from pyxform.xls2json_backends import get_xlsform

    sheets = _prepared(sheets, limits)
    itemsets = _as_csv(sheets["external_choices"]) if sheets.get("external_choices") else None
    try:
        definition = workbook_to_json(get_xlsform(sheets), fallback_form_name=fallback_key, warnings=[])
        uses_itemsets = has_external_choices(definition)
        survey = create_survey_element_from_dict(definition)
        xform = survey.to_xml(validate=False, pretty_print=False, warnings=[])
    except RecursionError:
        raise BadContent(f'Sheet "survey": the groups nest over the limit of {limits.nesting}.') from None
    except Exception as error:  # pyxform meets some broken forms with a KeyError or the like
        raise BadContent(f"The XLSForm is not valid. {_with_place(str(error), sheets)}") from None
    notes = (each for each in survey.iter_descendants() if getattr(each, "type", None) == "note")
    paths = frozenset(note.get_xpath().split("/", 2)[2] for note in notes)
    return Converted(xform.encode(), paths, itemsets if uses_itemsets else None)


def _prepared(sheets: Sheets, limits: Limits) -> Sheets:
    survey, choices, settings = (sheets.get(name) or [] for name in ("survey", "choices", "settings"))
    # Counted before the slow conversion, and again exactly after it.
    asked = [row for row in survey if row and not _cell(row, "type").startswith(("begin", "end", "note"))]
    limits.check("questions", len(asked), "The number of questions")
    limits.check("options", len(choices), "The number of options")
    if settings and _cell(settings[0], "public_key"):
        raise encrypted('sheet "settings", row 2, has a public_key')
    for number, row in enumerate(choices, 2):
        if weight := _cell(row, "weight"):
            read_weight(weight, f'Sheet "choices", row {number}, column "weight"')
    changed = {"survey": expand_groups(survey, choices)}
    # Cascading lists repeat names, and many forms are older than the setting that pyxform now wants for that.
    if any(_cell(row, "choice_filter") for row in survey):
        changed["settings"] = [(settings[0] if settings else {}) | {"allow_choice_duplicates": "yes"}]
    sheets = sheets | changed
    for name in SHEET_NAMES:
        if rows := sheets.get(name):
            declared = (sheets.get(f"{name}_header") or [{}])[0]
            sheets[f"{name}_header"] = [dict.fromkeys([*declared, *_columns(rows)])]
    return sheets


def _cell(row: Row, column: str) -> str:
    return next((text for heading, text in row.items() if heading.lower().replace(" ", "_") == column), "")


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _with_place(message: str, sheets: Sheets) -> str:
    """Add the sheet and row to a message from pyxform that lacks them."""
    if "sheet" in message.lower():
        return message
    if re.search(r"\[row : [0-9]+\]", message):
        return f'Sheet "survey": {message}'
    mentioned = set(re.findall(r"""['"]([^'"]+)['"]""", message))
    for number, row in enumerate(sheets["survey"], 2):
        if mentioned & {_cell(row, "name"), _cell(row, "type")}:
            return f'Sheet "survey", row {number}: {message}'
    return message


def _as_csv(rows: Sequence[Row]) -> bytes:
    # pyxform's own CSV shifts the cells that follow an empty one.
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, _columns(rows), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(filter(None, rows))
    return text.getvalue().encode()
