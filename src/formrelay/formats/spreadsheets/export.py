"""What an export adds to submissions, and how an import removes it again."""

import re
from collections.abc import Sequence

from formrelay.base import exact_json
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.names import unspaced
from formrelay.formats.spreadsheets.table import Table

ISSUED_COLUMNS = ("respondent_id", "submission_id", "revision")
"""A CSV export starts with these. The service issues them, so no table can set them."""

FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@－＝＋＠]")
"""How text starts that a spreadsheet would run. A CSV export puts an apostrophe before it."""

LONG_TEXT_HEADINGS = ("long_text", "part", "text")
"""Those of the sheet on which a workbook continues texts that are too long for a cell."""

CONTINUED = re.compile(r"… \[continued on the sheet ([^\[\]]+), as long text ([0-9]+)\]\Z")


def continued(start: str, sheet: str, number: int) -> str:
    return f"{start}… [continued on the sheet {sheet}, as long text {number}]"


def joined_keys(keys: Sequence[str]) -> str:
    """Several keys in one cell of a workbook: `fire; water`, or a JSON list where that would be ambiguous."""
    is_ambiguous = any(";" in key or key != key.strip() or key.startswith('["') for key in keys)
    return exact_json.encode(keys).decode() if is_ambiguous else "; ".join(keys)


def split_keys(cell: str, limits: Limits) -> list[str]:
    if cell.startswith('["'):
        return exact_json.expect_list(exact_json.decode(cell, limits), "The cell")
    return [key.strip() for key in cell.split(";") if key.strip()]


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
