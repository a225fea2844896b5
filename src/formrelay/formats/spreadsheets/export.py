"""What a CSV export adds to submissions, and how an import removes it again."""

import re

from formrelay.formats.spreadsheets.names import unspaced
from formrelay.formats.spreadsheets.table import Table

ISSUED_COLUMNS = ("respondent_id", "submission_id", "revision")
"""An export starts with these. The service issues them, so no table can set them."""

FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
"""How text starts that a spreadsheet would run. An export puts an apostrophe before it."""


def as_before_export(table: Table) -> Table:
    """Remove what an export added. Any other table is unchanged: its `revision` column holds answers."""
    width = len(ISSUED_COLUMNS)
    first = [unspaced(heading).removeprefix("submission.") for heading in table.headings[:width]]
    if first != list(map(unspaced, ISSUED_COLUMNS)):
        return table
    return table._replace(
        headings=tuple(map(_unescaped, table.headings[width:])),
        read=lambda: ((number, list(map(_unescaped, cells[width:]))) for number, cells in table.rows),
    )


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
