"""What the console's export adds to a table of submissions, and how it is taken off again."""

import re

from formrelay.formats.tables.names import unspaced
from formrelay.formats.tables.table import Table

ISSUED_COLUMNS = ("respondent_id", "submission_id", "revision")
"""An export starts with these. The service issues them, so no table can set them."""

FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
"""How text starts that a spreadsheet would run. An export puts an apostrophe before it."""


def as_before_export(table: Table) -> Table:
    """Any other table stays as it is: there, a column called `revision` holds somebody's answers."""
    width = len(ISSUED_COLUMNS)
    first = [unspaced(heading).removeprefix("submission.") for heading in table.headings[:width]]
    if first != list(map(unspaced, ISSUED_COLUMNS)):
        return table
    rows = ((number, list(map(_unguarded, cells[width:]))) for number, cells in table.rows)
    return Table(table.header_row, tuple(map(_unguarded, table.headings[width:])), rows)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
