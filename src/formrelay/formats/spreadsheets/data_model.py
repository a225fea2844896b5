"""Reads a spreadsheet as a data model: objects with an id, a name and a value for each column."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.names import HEADING_SPELLINGS, folded, unspaced
from formrelay.formats.spreadsheets.table import SURE, Table, open_table
from formrelay.forms.answers import LookedUp

_LONGEST_ID_OR_NAME = 65_535
_REFERENCE = re.compile(r"\{([^{}]*)\}")
_USUAL_HEADINGS = frozenset({"id", "key", "code", "name", "label"})


class DataModelFile(NamedTuple):
    columns: tuple[str, ...]
    objects: Iterator[LookedUp]  # read as they are asked for, so a bad row raises only then


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column that `name` means, whatever the letter case and spaces of either."""
    columns = tuple(columns)
    matches = (column for spell in HEADING_SPELLINGS for column in columns if spell(column) == spell(name))
    return next(matches, None)


def read_data_model(
    data: bytes, *, id_column: str | None, name_pattern: str | None, encoding: str | None, limits: Limits
) -> DataModelFile:
    limits.check("file_bytes", len(data), "The data model's file")
    # Text and column names alternate. A pattern with no braces can only be meant as a column.
    pattern = _REFERENCE.split(name_pattern) if name_pattern else []
    if len(pattern) == 1:
        pattern = ["", *pattern, ""]
    named = {unspaced(name) for name in (id_column, *pattern[1::2]) if name}
    opened = partial(
        open_table,
        data,
        lambda cell: SURE if unspaced(cell) in named else folded(cell) in _USUAL_HEADINGS,
        encoding,
        limits,
    )
    # Counted first where there may be too many, or the refusal would come only after a million had been stored.
    if max(data.count(b"\n"), data.count(b"\r")) > limits.model_rows:
        for number, _ in islice(opened().rows, limits.model_rows, None):
            limits.check("model_rows", limits.model_rows + 1, f"Row {number}: the number of objects")
    table = opened()
    _check_distinct(table)
    columns = table.headings
    pattern[1::2] = [_column(name, table, "--name") for name in pattern[1::2]]
    id_column = _column(id_column, table, "--id") if id_column else columns[0]
    return DataModelFile(columns, _objects(table, id_column, pattern or ["", *columns[1:2]], limits))


def _check_distinct(table: Table) -> None:
    seen = set()
    for heading in table.headings:
        if folded(heading) in seen:
            raise BadContent(f"Row {table.header_row}: two columns have the heading {quoted(heading)}. Rename one.")
        seen.add(folded(heading))


def _column(name: str, table: Table, flag: str) -> str:
    column = match_column(name, table.headings)
    if column is None:
        raise BadContent(
            f"{flag}: row {table.header_row} has no heading {quoted(name)}.{suggestion(name, table.headings)}"
        )
    return column


def _objects(table: Table, id_column: str, pattern: list[str], limits: Limits) -> Iterator[LookedUp]:
    rows_by_id: dict[str, int] = {}
    for count, (number, cells) in enumerate(table.rows, 1):
        if count > limits.model_rows:
            limits.check("model_rows", count, f"Row {number}: the number of objects")
        values = {column: str(cell) for column, cell in zip(table.headings, cells, strict=True) if cell}
        object_id = values.get(id_column)
        if object_id is None:
            raise BadContent(
                f"Row {number}, column {quoted(id_column)}: the id is blank. "
                "Fill it in, delete the row, or name another column with --id."
            )
        if (first := rows_by_id.setdefault(object_id, number)) != number:
            raise BadContent(
                f"Row {number}, column {quoted(id_column)}: the id {quoted(object_id)} is in row {first} too. "
                "Change one of them, or name another column with --id."
            )
        parts = [values.get(part, "") if index % 2 else part for index, part in enumerate(pattern)]
        name = "".join(parts).strip() if any(parts[1::2]) else object_id
        for noun, text in (("id", object_id), ("name", name)):
            if len(text) > _LONGEST_ID_OR_NAME:
                raise BadContent(
                    f"Row {number}: the {noun} {quoted(text)} is over {_LONGEST_ID_OR_NAME:,} characters. Shorten it."
                )
        yield LookedUp(id=object_id, name=name, values=values)
