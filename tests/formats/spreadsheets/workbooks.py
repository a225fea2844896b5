"""Writes xlsx files for tests."""

import io

import openpyxl


def xlsx(*sheets, hidden=()):
    """Each sheet is a list of rows. A cell is a value, or a pair of a value and its number format."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for index, rows in enumerate(sheets, 1):
        sheet = workbook.create_sheet(f"Sheet {index}")
        sheet.sheet_state = "hidden" if index in hidden else "visible"
        for number, row in enumerate(rows, 1):
            for column, given in enumerate(row, 1):
                cell = sheet.cell(number, column, given[0] if isinstance(given, tuple) else given)
                if isinstance(given, tuple):
                    cell.number_format = given[1]
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()
