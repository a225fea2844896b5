"""Exports submissions as a workbook, with a sheet for each table that a database destination would make."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from formrelay.base import exact_json
from formrelay.formats.spreadsheets.export import joined_keys
from formrelay.forms.answers import Revision
from formrelay.forms.model import Form
from formrelay.forms.values import as_temporal
from formrelay.payloads.links import Links
from formrelay.payloads.tables.layout import CHOICES_COLUMNS, COLUMNS_COLUMNS, Column, Layout, main_name
from formrelay.payloads.tables.rows import RowMaker
from formrelay.reports import xlsx
from formrelay.reports.xlsx import Cell, Sheet, WorkbookWriter

_Write = Callable[[Any], Cell | None]


class WorkbookExport:
    def __init__(self, versions: Sequence[Form], out: IO[bytes], spool: IO[bytes]) -> None:
        """`versions` are all of the form's, oldest first."""
        layout = self._layout = Layout(main_name(versions[-1].key), versions)
        self._rows = RowMaker(layout, times_as_written=True)
        self._workbook = WorkbookWriter(out, spool, f"{layout.name}__long_texts")
        tables = {table.name: table.columns for table in layout.tables}
        tables |= {layout.columns_table: COLUMNS_COLUMNS, layout.choices_table: CHOICES_COLUMNS}
        self._sheets: dict[str, tuple[Sheet, list[_Write]]] = {
            name: (self._workbook.add_sheet(name, [each.name for each in columns]), list(map(self._writer, columns)))
            for name, columns in tables.items()
        }

    def add(self, revision: Revision, links: Links) -> None:
        for table, row in self._rows.rows(revision, links):
            self._add_row(table.name, row)

    def finish(self) -> Iterator[None]:
        for table, *described in self._layout.column_rows():
            self._add_row(self._layout.columns_table, (self._sheets[table][0].name, *described))
        for choice in self._layout.choice_rows():
            self._add_row(self._layout.choices_table, choice)
            yield
        yield from self._workbook.finish()

    def close(self) -> None:
        self._workbook.close()

    def _add_row(self, table: str, values: Sequence[Any]) -> None:
        sheet, writers = self._sheets[table]
        cells = [None if value is None else write(value) for write, value in zip(writers, values, strict=True)]
        self._workbook.add_row(sheet, cells)

    def _writer(self, column: Column) -> _Write:
        text = self._workbook.text
        match column.type:
            case "numeric" | "integer" | "bigint":
                return lambda value: xlsx.number(str(value)) or text(str(value))
            case "double precision":  # the place as it was written is beside it
                return lambda value: xlsx.number(f"{value:.15g}") or xlsx.number(f"{value:.12f}") or text(str(value))
            case "date" | "time" | "timestamptz" if column.source:
                kind = column.source.kind
                return lambda written: ((read := as_temporal(written, kind)) and xlsx.temporal(read)) or text(written)
            case "timestamptz":
                return lambda value: xlsx.temporal(value) or text(value.isoformat())
            case "boolean":
                return xlsx.boolean
            case "text[]":
                return lambda keys: text(joined_keys(keys))
            case "jsonb":
                return lambda value: text(exact_json.encode(value).decode())
        return text
