"""Recognises a workbook, limits its unpacked size, and reads the rows of its sheets."""

import warnings
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from formrelay.base.errors import BadContent, FormrelayError
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.display import displayed
from formrelay.formats.spreadsheets.source import Source, opened, start_of

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
ZIP_SIGNATURE = b"PK\x03\x04"


def check_unpacked_size(source: Source, limits: Limits) -> None:
    """Refuse an archive that is damaged or unpacks to too much. Any other file passes."""
    if not start_of(source).startswith(ZIP_SIGNATURE):
        return
    try:
        with opened(source) as file, zipfile.ZipFile(file) as archive:
            # The declared sizes can be trusted, because zipfile reads no further than they say.
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise BadContent(f"The workbook is damaged or incomplete ({error}). Save it again as .xlsx.") from None
    limits.check("unpacked_bytes", size, "The workbook, unpacked,")


def is_workbook(data: bytes) -> bool:
    return data.startswith((ZIP_SIGNATURE, XLS_SIGNATURE))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FormrelayError:
        raise
    except Exception as error:  # openpyxl lets out whatever its zip and XML readers raise
        raise BadContent(
            f"The file is damaged, or is not an xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from None


class Workbook:
    def __init__(self, source: Source, limits: Limits) -> None:
        if start_of(source).startswith(XLS_SIGNATURE):
            raise BadContent("The file is an old .xls workbook, or has a password. Save it as plain xlsx or CSV.")
        self._source = source
        with _reading():
            check_unpacked_size(source, limits)
            self._values = self._open(data_only=True)
            self.sheets: list[str] = [each.title for each in self._values.worksheets if each.sheet_state == "visible"]
            self.hidden: list[str] = [each.title for each in self._values.worksheets if each.title not in self.sheets]

    def _open(self, *, data_only: bool) -> Any:
        import openpyxl

        # It warns of styles and extensions that it would drop on saving, and nothing is saved.
        warnings.filterwarnings("ignore", module="openpyxl")
        file = opened(self._source)
        weakref.finalize(self, file.close)
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)

    @cached_property
    def _formulas(self) -> Any:
        return self._open(data_only=False)

    def rows(self, sheet: str) -> Iterator[tuple[int, list[str]]]:
        from openpyxl.cell.read_only import EMPTY_CELL

        formula_rows = None
        with _reading():
            for number, cells in _cells(self._values[sheet]):
                # A formula that was never calculated looks like an empty cell, until the sheet is read for formulas.
                if empty := [c for c in cells if c.value is None and c is not EMPTY_CELL and c.data_type == "n"]:
                    formula_rows = formula_rows or _cells(self._formulas[sheet])
                    written = next(row for at, row in formula_rows if at == number)
                    if formula := next((c for c in empty if written[c.column - 1].data_type == "f"), None):
                        raise BadContent(
                            f"Row {number}: the formula in {formula.coordinate} has no saved result. "
                            "Open the file in a spreadsheet program and save it again."
                        )
                yield number, ["" if c.value is None else displayed(c.value, c.number_format) for c in cells]


def _cells(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    return enumerate(sheet.iter_rows(), 1)
